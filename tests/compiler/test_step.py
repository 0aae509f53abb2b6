"""The derived step against closed forms, SciPy and published spike trains."""

import math

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

import devsim
from devsim.analysis.firing_range import firing_range
from devsim.analysis.input_scale import input_mapping
from tests.support import assert_close, edited, profile, results

TAU = 3e-6 / (1 / 1.5 + 1 / 5e3)


def spike_steps(device, drive, steps, backend="cpu"):
    x = torch.full((steps, 1, 1), drive, dtype=torch.float64)
    return (devsim.Neurons(device, backend=backend)(x).flatten().nonzero().flatten() + 1).tolist()


def custom(equations, events, states, backend, integrator="exponential", **parameters):
    model = {
        "input": {"x": "1"},
        "parameters": {"tau": {"unit": "s", "default": 1}}
        | {k: {"unit": "s", "default": v} for k, v in parameters.items()},
        "states": states,
        "equations": equations,
        "events": events,
    }
    return devsim.Neurons(
        {"model": model, "dt": 0.1, "input_scale": 1, "integrator": integrator}, backend=backend
    )


@pytest.mark.parametrize(
    ("integrator", "drive", "period"),
    [("euler", 0.81, 18), ("euler", 1, 7), ("euler", 1.5, 4), ("euler", 2, 3), ("euler", 5, 1),
     ("exponential", 0.81, 20), ("exponential", 1, 8)],
)  # fmt: skip
def test_rc_periods(integrator, drive, period, backend):
    device = profile("vo2_rc").replace(integrator=integrator)
    assert spike_steps(device, drive, 60, backend) == list(range(period, 61, period))


@pytest.mark.parametrize("ratio", [0.01, 1, 5])
def test_exponential_discharge_is_exact_at_any_step(ratio, backend):
    layer = devsim.Neurons(
        profile("vo2_rc").replace(integrator="exponential", dt=ratio * TAU), backend=backend
    )
    _, state = layer.run(torch.zeros(3, 1, 1, dtype=torch.float64), {"v": "0.5 V"})
    assert state["v"].item() == pytest.approx(0.5 * math.exp(-3 * ratio), rel=1e-12)


def test_euler_is_flagged_when_coarse_and_refused_when_it_diverges(recwarn):
    device = profile("vo2_rc")
    devsim.Neurons(device.replace(dt=0.01 * TAU))
    assert not recwarn
    devsim.Neurons(device), devsim.Neurons(device)
    [warning] = recwarn
    assert "off by -23% to +1" in str(warning.message) and "substeps: 3" in str(warning.message)
    devsim.Neurons(device.replace(substeps=3))
    assert len(recwarn) == 1
    with pytest.raises(devsim.DevsimError, match="diverge.*4.5 us.*substeps"):
        devsim.Neurons(device.replace(dt=5 * TAU))
    with pytest.raises(devsim.DevsimError, match="diverge"):
        devsim.Neurons(device, 2, parameters={"R_s": [1.5, 0.1]})


def test_divergence_through_coupling_is_refused():
    equations = ["du/dt = 9 * w / tau", "dw/dt = (x - 9 * u - w) / tau"]
    with pytest.raises(devsim.DevsimError, match="diverge"):
        custom(equations, {"spike": {"when": "u > 1"}}, {"u": {"unit": 1}, "w": {"unit": 1}}, "cpu", "euler")


def test_adaptive_neuron_matches_its_published_spike_train(backend):
    expected = [
        13,
        23,
        33,
        43,
        53,
        63,
        73,
        83,
        93,
        103,
        114,
        125,
        137,
        151,
        167,
        186,
        209,
        240,
        282,
        336,
        395,
        456,
    ]
    assert spike_steps(profile("pulsed"), 0.5, 460, backend) == expected


def test_switch_converges_on_its_closed_form_and_latches():
    device = profile("switch").replace(dt="10 ns", substeps=1)
    assert 1e8 / np.diff(spike_steps(device, 0.5, 40_000)).mean() == pytest.approx(30200.253, rel=2e-3)
    assert len(spike_steps(device, 1.1, 40_000)) == 1


@pytest.mark.long
def test_three_spellings_of_a_switch_agree_in_value_and_gradient():
    written = "where(closed == 1, v / R_on, v / R_off)"
    spellings = [
        written,
        "closed * v / R_on + (1 - closed) * v / R_off",
        "v / (R_off + closed * (R_on - R_off))",
    ]
    x = torch.rand(40, 2, 5, dtype=torch.float64)
    first, *others = (
        results(devsim.Neurons(edited("switch", written, s), learn=["R_on"]).double(), x) for s in spellings
    )
    assert first[0].sum() > 10
    for other in others:
        assert_close(other, first, 1e-9)


def test_a_state_dependent_leak_converges_on_scipy(backend):
    states = {"u": {"unit": 1}, "w": {"unit": 1}}
    layer = custom(
        ["du/dt = (x - u * exp(w)) / tau", "dw/dt = (u**2 - w) / tau"],
        {"spike": {"when": "u > 9"}},
        states,
        backend,
    )
    layer = devsim.Neurons(layer.profile.replace(substeps=100), backend=backend)
    _, state = layer.run(torch.full((10, 1, 1), 2.0, dtype=torch.float64))
    truth = solve_ivp(lambda _, y: [2 - y[0] * np.exp(y[1]), y[0] ** 2 - y[1]], (0, 1), [0, 0], rtol=1e-10).y[
        :, -1
    ]
    assert [state["u"].item(), state["w"].item()] == pytest.approx(truth, rel=2e-3)


def test_events_test_together_and_apply_in_order_with_old_quantities(backend):
    events = {
        "spike": {"when": "a > 1", "then": ["a = 0", "b = twice + a", "c = b + 1"]},
        "later": {"when": "a > 1", "then": ["c = c + 10 + twice"]},
    }
    layer = custom(
        ["twice = 2 * a", "da/dt = x / tau"], events, {name: {"unit": 1} for name in "abc"}, backend
    )
    _, state = layer.step(torch.full((1, 1), 30.0))
    assert [state[name].item() for name in "abc"] == pytest.approx([0, 6, 17])


def test_an_edge_fires_once_for_each_crossing(backend):
    layer = custom(["du/dt = x / tau"], {"spike": {"crosses": "u > 1"}}, {"u": {"unit": 1}}, backend)
    assert layer(torch.tensor([6.0, 6, 6, -12, 6, 6]).view(-1, 1, 1)).flatten().tolist() == [0, 1, 0, 0, 1, 0]


@pytest.mark.parametrize(("delay", "period"), [(0, 1), (0.1, 2), (0.3, 4), (0.7, 8)])
def test_a_delay_counts_whole_steps(delay, period, backend):
    events = {
        "spike": {"when": "x > 1", "while": "busy == 0", "then": ["busy = 1"]},
        "ready": {"after": "spike", "delay": "rest", "then": ["busy = 0"]},
    }
    layer = custom([], events, {"busy": {"values": [0, 1]}}, backend, rest=delay)
    assert layer(torch.full((30, 1, 1), 2.0)).flatten().nonzero().flatten().tolist() == list(
        range(0, 30, period)
    )


def test_soft_reset_keeps_the_overshoot(backend):
    hard = profile("ideal_if")
    assert len(spike_steps(hard, 0.701, 100, backend)) == 50
    assert len(spike_steps(hard.replace(reset="soft"), 0.701, 100, backend)) == 70


@pytest.mark.parametrize("factor", [1e-3, 1, 1e3])
def test_the_input_scale_follows_the_firing_range(factor):
    device = profile("vo2_rc").replace(V_th=0.8 * factor, input_scale=None, input_offset=None)
    assert firing_range(device)[0] == pytest.approx(0.80024 * factor, rel=2e-3)
    assert input_mapping(device)[0] > 0
    assert (len(spike_steps(device, 0.0, 100)), len(spike_steps(device, 3.0, 100))) == (0, 50)
