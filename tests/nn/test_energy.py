import numpy as np
import pytest
import torch
from torch import nn

import devsim
from tests.support import WITH_ELECTRODES, behind_electrodes, profile

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")


@pytest.mark.long
@pytest.mark.parametrize(("name", "drive"), [("vo2_switch", 5.0), ("vo2_rc", 1.5), ("vo2_lif", 5e-4)])
def test_energy_per_spike_is_that_of_a_lone_simulation(name, drive):
    layer = devsim.Neurons(name, backend="reference")
    x = torch.full(
        (1, 2, 3), (drive - layer.circuit.input_offset) / layer.circuit.input_scale, dtype=torch.float64
    )
    [row] = devsim.energy(
        layer, x.expand(steps := 400 if name == "vo2_switch" else 8000, -1, -1)
    ).itertuples()
    alone = devsim.simulate(name, drive, steps * layer.circuit.dt)
    assert row.spikes == 3 * len(alone.spike_times)
    assert row.energy / row.spikes == pytest.approx(alone.energy_per_spike, rel=0.02, abs=0)
    if name == "vo2_switch":
        assert row.energy / row.spikes == pytest.approx(16.98e-9, rel=0.01, abs=0)


def test_accurate_spikes_are_those_of_the_solver_neuron_by_neuron():
    layer = devsim.Neurons(profile("vo2_switch").replace(C_m={"spread": 0.2}), 4, backend="reference")
    x, circuit = 5 * torch.rand(30, 1, 4), layer.circuit
    with devsim.accurate(layer):
        spikes = layer(x)
        with devsim.carry(layer):
            assert torch.equal(torch.cat([layer(part) for part in x.split(7)]), spikes)
    edges, drives = (
        np.arange(31) * circuit.dt,
        circuit.input_offset + circuit.input_scale * x[:, 0].double().numpy(),
    )
    for k, capacitance in enumerate(layer.physical_values()["C_m"].tolist()):
        stairs = (np.repeat(edges, 2)[1:-1], np.repeat(drives[:, k], 2))
        times = devsim.simulate(layer.profile.replace(C_m=capacitance), stairs, edges[-1]).spike_times
        assert (
            len(times) > 3 and (np.histogram(times, edges)[0] > 0).tolist() == spikes[:, 0, k].bool().tolist()
        )
    assert devsim.energy(layer, x).past_latch[0] == pytest.approx((drives > 0.4 * (1 + 40 / 2.8)).mean())


def test_synapses_use_v_squared_g_t_and_plain_weights_are_not_counted():
    conv, x = devsim.SynapseConv2d(2, 4, 3, padding=1, groups=2), (torch.rand(5, 2, 4, 4) > 0.5) * 0.5
    net = nn.Sequential(
        conv, nn.Flatten(), devsim.Repeat(6), devsim.Neurons("vo2_rc"), nn.Linear(64, 3), devsim.Rate()
    )
    devsim.initialize(net, x)
    table = devsim.energy(net, x).set_index("layer")
    patches = nn.functional.unfold(x, 3, padding=1).unflatten(1, (2, 9))  # [B, group, tap, place]
    joules = torch.einsum("bgtp,got->", (0.2 * patches) ** 2, conv.conductances().sum(0).view(2, 2, 9)) * 1e-7
    assert table.energy["0"] == pytest.approx(joules.item() / 5, rel=1e-5, abs=0)
    assert table.synaptic_operations["0"] == 2 * patches.count_nonzero() / 5
    with devsim.accurate(net):
        assert table.synaptic_operations["4"] == pytest.approx(3 * net[:4](x).sum().item() / 5)
    assert np.isnan(table.energy["4"]) and list(table.kind) == ["synapses", "neurons", "synapses"]


def test_a_layer_with_an_unknown_uses_the_energy_of_its_closed_form():
    x, found = torch.full((40, 1, 2), 5.5, dtype=torch.float64), []
    for device in (behind_electrodes(False), profile("vo2_switch").replace(**WITH_ELECTRODES)):
        layer = devsim.Neurons(device.replace(dt="4 us", substeps=16, input_scale=1, input_offset=0))
        found.append(devsim.energy(layer, x)[["energy", "spikes"]].to_numpy())
    assert found[1].all()
    np.testing.assert_allclose(*found, rtol=1e-4)
