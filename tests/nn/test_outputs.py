"""Neurons(output=...): analogue quantities in place of spikes."""

import copy
import math
import pickle

import pytest
import torch
from torch import nn

import devsim
from devsim import DevsimError, DevsimWarning
from devsim.learn.fisher import fisher_diagonal

GPU = "cuda" if torch.cuda.is_available() else "cpu"
BACKENDS = ["reference", "cpu", pytest.param("gpu", marks=pytest.mark.long)]
FILM = devsim.load_profile(
    {
        "model": "volatile_conductance",
        "parameters": {"G_off": 1e-5, "G_on": 1e-4, "P_half": 1e-4, "steepness": 2, "tau": "1 ms"},
        "dt": "0.1 ms",
        "integrator": "euler",
        "input_scale": "1 V",
    }
)
LEAKY = {
    "model": {
        "input": {"i": "A"},
        "parameters": {"R": {"unit": "ohm", "above": 0}, "C": {"unit": "F", "above": 0}},
        "states": {"v": {"unit": "V"}},
        "equations": ["dv/dt = (i - v / R) / C"],
    },
    "parameters": {"R": "1 Mohm", "C": "1 nF"},
}
DIVIDER = {
    "model": {
        "input": {"i": "A"},
        "parameters": {"G": {"unit": "S"}, "C": {"unit": "F"}, "V": {"unit": "V"}},
        "states": {"v": {"unit": "V"}},
        "unknowns": {"w": {"unit": "V"}},
        "equations": ["0 = V * sinh(w / V) - v", "dv/dt = (i - G * w) / C"],
    },
    "parameters": {"G": 1, "C": 1, "V": 0.5},
    "dt": 0.05,
    "integrator": "euler",
    "input_scale": 1,
}


def placed(backend, *things):
    if backend == "gpu":
        pytest.importorskip("triton")
    return [thing.to(GPU if backend == "gpu" else "cpu") for thing in things]


def with_gradients(y, *leaves):
    weights = torch.randn(y.shape, generator=torch.Generator().manual_seed(1), dtype=y.dtype).to(y.device)
    return y, *torch.autograd.grad((y * weights).sum(), leaves)


def assert_same(got, wanted, tolerance=1e-9):
    for ours, truth in zip(got, wanted, strict=True):
        assert truth.any() and (ours - truth).abs().max() <= tolerance * truth.abs().max()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("substeps", [1, 3])
def test_a_film_without_a_spike_equals_a_plain_loop(backend, substeps):
    profile = FILM.replace(substeps=substeps, drive_range=[-1, 2])
    layer = devsim.Neurons(profile, 5, output="current", learn=["tau", "G_on"], backend=backend)
    layer, x, first = placed(backend, layer, 2 * torch.randn(11, 2, 5).double(), torch.rand(2, 5).double())
    leaves = x.requires_grad_(), first.requires_grad_(), *layer.double().parameters()
    p, heat, currents = layer.physical_values(), first, []

    def current(v, heat):
        return v * (p["G_off"] + (p["G_on"] - p["G_off"]) * heat**2 / (1 + heat**2))

    for v in x.clamp(-1, 2):
        for _ in range(substeps):
            heat = heat + 1e-4 / substeps * (v * current(v, heat) / p["P_half"] - heat) / p["tau"]
        currents.append(current(v, heat))
    ours = layer.run(x, {"heat": first})[0]
    assert_same(with_gradients(ours, *leaves), with_gradients(torch.stack(currents), *leaves))


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_unknown_has_the_gradient_of_its_closed_form(backend):
    layer = devsim.Neurons(DIVIDER, output="w", backend=backend)
    layer, x = placed(backend, layer, 5 * torch.randn(9, 2, 3).double())
    v, trace = torch.zeros_like(x[0]), []
    for i in x.requires_grad_():
        v = v + 0.05 * (i - 0.5 * torch.asinh(v / 0.5))
        trace.append(0.5 * torch.asinh(v / 0.5))
    assert_same(with_gradients(layer(x), x), with_gradients(torch.stack(trace), x))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_membrane_trace_is_the_state_after_each_step_with_its_resets(backend):
    profile = devsim.load_profile("ideal_lif").replace(substeps=2)
    layers = (
        devsim.Neurons(profile, output="v", backend=backend),
        devsim.Neurons(profile, backend="reference"),
    )
    traced, spiking, x = placed(backend, *layers, 3 * torch.rand(13, 2, 4).double())
    state, trace, fired = None, [], 0
    for x_t in x.requires_grad_():
        spikes, state = spiking.step(x_t, state)
        trace, fired = [*trace, state["v"]], fired + spikes.sum()
    assert fired > 0
    assert_same(with_gradients(traced(x), x), with_gradients(torch.stack(trace), x))


def test_a_condition_reads_as_0_or_1_and_nan_is_kept(backend):
    x = torch.full((20, 1, 2), 2.0)
    x[10, 0, 0] = torch.nan
    latched, closed = (
        devsim.Neurons("vo2_switch", output=n, backend=backend)(x) for n in ("latched", "closed")
    )
    assert torch.equal(latched[:10], closed[:10]) and latched[..., 1].unique().tolist() == [0, 1]
    assert latched[10:, 0, 0].isnan().all()


def test_a_leaky_read_out_gets_a_step_and_a_scale_and_follows_its_closed_form():
    layer, x = devsim.Neurons(LEAKY, output="v"), torch.ones(30, 1, 1).double()
    assert layer.profile.dt == pytest.approx(1e-4) and 1e-6 <= layer.circuit.input_scale < 2e-6
    wanted = 1e6 * layer.circuit.input_scale * -torch.expm1(-0.1 * torch.arange(1, 31).double())
    with devsim.accurate(layer):
        solved = layer(x)
    assert_same([layer(x).flatten(), solved.flatten()], [wanted, wanted], 1e-5)
    limited = devsim.Neurons({**LEAKY, "drive_range": ["-1 uA", "6 uA"]}, output="v")
    assert limited.circuit.input_scale == pytest.approx(2e-6)


def test_a_memristor_gets_a_step_and_follows_its_closed_form():
    layer = devsim.Neurons(devsim.load_profile("vteam").driven_by("V").replace(input_scale=1), output="R")
    speed = 4.03  # of the state, at twice the threshold
    assert layer.profile.dt == pytest.approx(0.5 / speed / 10, rel=0.05)
    wanted = 100 + 2400 * (speed * layer.profile.dt * torch.arange(1, 31)).clamp(max=1)
    assert_same([layer(torch.ones(30, 1, 1)).flatten()], [wanted], 1e-5)


def test_the_accurate_solver_is_the_limit_of_fine_steps():
    x = 2 * torch.rand(12, 2, 3).double()
    layer = devsim.Neurons(FILM.replace(substeps=2000), output="i")
    with devsim.accurate(layer), devsim.carry(layer):
        solved = torch.cat([layer(piece) for piece in x.split(5)])
    assert_same([solved], [layer(x)], 1e-3)


def test_chunks_and_carry_change_nothing():
    body = (
        devsim.SpikeLinear(3, 4),
        devsim.Neurons(FILM, 4, output="heat", learn=["tau"]),
        devsim.SpikeLinear(4, 2),
    )
    net, x = nn.Sequential(*body).double(), 3 * torch.randn(10, 2, 3).double()
    wanted = with_gradients(net(x), *net.parameters())
    assert_same(with_gradients(devsim.Chunked(*body, chunk=3)(x), *net.parameters()), wanted)
    with devsim.carry(net):
        assert_same(
            with_gradients(torch.cat([net(piece) for piece in x.split(4)]), *net.parameters()), wanted
        )


def test_recurrent_feeds_the_output_back():
    layer, x = devsim.Recurrent(FILM, 4, output="heat").double(), 3 * torch.randn(6, 2, 4).double()
    state, trace = None, [torch.zeros_like(x[0])]
    for x_t in x:
        heat, state = layer.neurons.step(x_t + trace[-1] @ layer.feedback.weight.T, state)
        trace.append(heat)
    weight = layer.feedback.weight
    assert_same(with_gradients(layer(x), weight), with_gradients(torch.stack(trace[1:]), weight))


def test_the_fisher_information_is_that_of_each_sample():
    layer = devsim.Neurons(FILM, 4, output="heat", learn=["tau"])
    net = nn.Sequential(nn.Linear(3, 4), devsim.Repeat(5), layer, devsim.Rate()).double()
    x, y = 3 * torch.randn(6, 3).double(), torch.arange(6) % 4
    losses = [nn.functional.cross_entropy(net(x[i : i + 1]), y[i : i + 1]) for i in range(6)]
    each = zip(*(torch.autograd.grad(loss, list(net.parameters())) for loss in losses), strict=True)
    found = fisher_diagonal(net, [(x, y)], "data", net, None)
    assert_same(found.values(), [torch.stack(gradients).square().mean(0) for gradients in each])


def test_eligibility_gives_a_linear_read_out_its_exact_gradient():
    net = nn.Sequential(nn.Linear(3, 2), devsim.Neurons(LEAKY, output="v")).double()
    x = torch.randn(8, 2, 3).double()
    wanted = torch.autograd.grad(net(x).square().sum(), list(net.parameters()))
    with devsim.eligibility(net):
        for x_t in x:
            net(x_t).square().sum().backward()
    assert_same([each.grad for each in net.parameters()], wanted)


@pytest.mark.long
def test_it_compiles_as_one_graph():
    layer = devsim.Neurons(FILM.replace(drive_range=[-1, 1]), output="heat")
    x = torch.randn(6, 2, 3, requires_grad=True)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    assert_same(with_gradients(compiled(x), x), with_gradients(layer(x), x))


def test_a_monitor_takes_no_trace_for_a_rate():
    layer = devsim.Neurons(FILM, output="heat")
    with devsim.Monitor(layer) as monitor:
        layer(torch.zeros(4, 1, 2))
    assert monitor.to_frame().spike_rate.isna().tolist() == [True] * 4 and monitor.diagnosis() is None
    with devsim.Monitor(layer) as monitor:
        layer(torch.full((4, 1, 2), math.nan))
    assert "NaN" in monitor.diagnosis()


def test_copies_keep_it():
    layer, x = devsim.Neurons(FILM, output="heat"), torch.randn(4, 1, 2)
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(other(x), layer(x)) and "output='heat'" in repr(other)


def test_wrong_requests_are_explained():
    with pytest.raises(DevsimError, match=r"Neurons\(output\): got 'haet'.*heat"):
        devsim.Neurons(FILM, output="haet")
    with pytest.raises(DevsimError, match=r"never fires.*output='heat'"):
        devsim.Neurons(FILM)
    with pytest.warns(DevsimWarning, match="float16"):
        devsim.Neurons(FILM, output="i")(torch.ones(2, 1, 1).half())
    assert devsim.Neurons("ideal_lif", output="spike").output is None
