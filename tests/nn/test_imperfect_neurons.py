import copy

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import devsim
from devsim.analysis.oscillation_window import window_of
from tests.support import assert_close, profile, results, switch_frequency, switch_window

SPREAD = profile("ideal_lif").replace(V_th={"spread": "10 %"}, C_m={"spread": "20 %"})


def test_each_neuron_gets_its_own_seeded_values(backend):
    layer = devsim.Neurons(SPREAD, 4000, seed=1, backend=backend)
    values = layer.physical_values()
    assert [values["V_th"].mean(), values["V_th"].std(), values["C_m"].std() * 1e6] == pytest.approx(
        [1, 0.1, 0.2], rel=0.04
    )
    assert torch.equal(values["C_m"], devsim.Neurons(SPREAD, 4000, seed=1).physical_values()["C_m"])
    assert not torch.equal(values["C_m"], devsim.Neurons(SPREAD, 4000).physical_values()["C_m"])
    x = torch.rand(30, 2, 4000) * 0.5
    for k in range(3):
        lone = devsim.Neurons(
            "ideal_lif", parameters={name: values[name][k] for name in SPREAD.spread}, backend=backend
        )
        assert torch.equal(layer(x)[..., k], lone(x)[..., k])


def test_without_a_shape_the_first_input_says_how_many_and_the_values_are_stored():
    layer, x = devsim.Neurons(SPREAD), torch.rand(20, 2, 50) * 0.5
    early = copy.deepcopy(layer.state_dict())
    with torch.inference_mode():
        spikes = layer(x)
    layer(x.requires_grad_()).sum().backward()
    for state in (early, layer.state_dict()):
        (other := devsim.Neurons(SPREAD)).load_state_dict(state)
        assert torch.equal(other(x), spikes) and other.physical_values()["V_th"].shape == (50,)
    with pytest.raises(devsim.DevsimError, match="have shape .50."):
        layer(torch.rand(5, 2, 7))


def test_drawn_devices_are_valid():
    wide = profile("vo2_switch").replace(V_th={"spread": "60 %"}, V_hold={"spread": "60 %"})
    with pytest.warns(devsim.DevsimWarning, match="drawn again"):
        values = devsim.Neurons(wide, 2000).physical_values()
    assert (values["V_hold"] < values["V_th"]).all()


def test_the_threshold_is_normal_and_new_for_each_cycle(backend):
    layer = devsim.Neurons(profile("ideal_if").replace(threshold_noise="10 %"), backend=backend)
    spikes = layer(torch.full((900, 2, 1000), 0.005)).flatten(1)
    times = np.array([column.nonzero()[:3, 0].numpy() + 1 for column in spikes.T])
    thresholds = (np.diff(times, prepend=0) - 0.5) * 0.005
    assert [thresholds.mean(), thresholds.std()] == pytest.approx([1, 0.1], rel=0.03)
    assert stats.kstest(thresholds.ravel(), "norm", (1, 0.1)).statistic < 0.03
    assert np.abs(np.corrcoef(thresholds.T)[np.triu_indices(3, 1)]).max() < 0.06


@pytest.mark.long
def test_noise_moves_the_switching_itself_where_the_spike_only_marks_it():
    bench = {"C_m": "100 pF", "R_s": "20 kohm", "dt": "1 ns", "input_scale": "1 V", "input_offset": "0 V"}
    layer = devsim.Neurons(profile("selector").replace(**bench, threshold_noise="3 %"))
    x, state, steps = torch.full((1, 1, 300), 4.0), None, []
    with torch.no_grad():
        for _ in range(2800):
            spikes, state = layer.run(x, state)
            steps.append(torch.stack([spikes[0, 0], state["v"][0], state["x"][0]]))
    spikes, v, formed = torch.stack(steps, 1)
    fired = [column[at > 0][:2] for column, at in zip(v.T, spikes.T, strict=True)]
    thresholds = torch.stack([each for each in fired if len(each) == 2]).numpy()
    assert len(thresholds) > 290 and thresholds.std(0) == pytest.approx([0.06, 0.06], rel=0.15)
    assert abs(np.corrcoef(thresholds.T)[0, 1]) < 0.2
    assert formed[spikes > 0].max() < 0.05  # the channel waits for the moved threshold


@pytest.mark.parametrize(("name", "other"), [("vo2_rc", "cpu"), ("switch", "cpu"), ("vo2_rc", "gpu")])
def test_fused_noise_equals_the_reference_in_spikes_and_gradients(name, other):
    pytest.importorskip("triton" if other == "gpu" else "numba")
    x, found = (
        3 * torch.rand(12, 3, 37, device="cuda" if other == "gpu" and torch.cuda.is_available() else "cpu"),
        [],
    )
    for backend in ("reference", other):
        noisy = profile(name).replace(threshold_noise="20 %", V_th={"spread": "5 %"})
        layer = devsim.Neurons(noisy, 37, backend=backend, learn=["V_th"], seed=0).to(x.device)
        torch.manual_seed(1)
        found.append(results(layer, x))
    assert torch.equal(found[0][0], found[1][0]) and not torch.equal(found[0][0], layer(x))
    assert_close(*found, 1e-4)


def test_chunks_recompute_the_same_noise():
    body = [devsim.SynapseLinear(5, 9, profile("reram_synapse").replace(read_noise=0.05))]
    body += [devsim.Neurons(profile("ideal_lif").replace(threshold_noise=0.2))]
    x, found = torch.rand(12, 4, 5), []
    for chunked in (True, False):
        net, _ = nn.Sequential(*body), torch.manual_seed(0)
        with devsim.carry(net):
            out = (
                devsim.Chunked(*body, chunk=4)(x)
                if chunked
                else torch.cat([net(part) for part in x.split(4)])
            )
        found.append([out, *torch.autograd.grad(out.sum(), net.parameters())])
    assert_close(*found, 1e-5)


@pytest.mark.parametrize(
    "changes", [{}, {"C_m": 1e-6}, {"C_m": 1e-12}, {"R_on": 300.0}, {"V_hold": 1.05, "R_on": 1e3}]
)
def test_a_chosen_step_follows_the_closed_form(changes):
    layer = devsim.Neurons(profile("vo2_switch").replace(**changes))
    window, (low, high), circuit = window_of(layer.profile), switch_window(**changes), layer.circuit
    assert (window.onset, window.latch) == pytest.approx((low, high))
    drives = np.linspace(low, high, 12)[2:-4]
    x = torch.tensor((drives - circuit.input_offset) / circuit.input_scale).expand(3000, 1, -1)
    frequency = switch_frequency(drives, **changes)
    rates = layer(x).mean(0)[0].numpy() / circuit.dt
    assert rates == pytest.approx(np.minimum(frequency, 1 / circuit.dt), rel=0.08)
    assert layer(x[:16])[..., -1].sum() >= 2 and not layer(0 * x[:50]).any()


def test_other_models_get_a_step_too_or_a_reason():
    assert devsim.Neurons(profile("ideal_lif").replace(dt=None)).profile.dt == 1e-3
    thermal = devsim.Neurons("vo2_thermal", backend="reference")
    assert 0.6e-6 < thermal.profile.dt < 1.4e-6  # it oscillates at up to 490 kHz
    with pytest.raises(devsim.DevsimError, match="no time scale"):
        devsim.Neurons(profile("ideal_if").replace(dt=None))
    with pytest.raises(devsim.DevsimError, match="at no drive does it oscillate.*larger load"):
        devsim.Neurons(profile("vo2_switch").replace(R_s="1 kohm"))
