import errno
import os

import numpy as np
import pytest
import torch
from torch import nn

import devsim
from tests.support import edited, profile

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
SPREAD = profile("vo2_rc").replace(V_th={"spread": "10 %"})
CELLS = profile("reram_synapse").replace(levels=8, stuck_high=0.02, program_noise=0.02, G_max={"spread": 0.1})


def network(neurons=SPREAD):
    steps = devsim.Chunked(
        devsim.Neurons(neurons, surrogate=devsim.surrogate.Custom("0.5 + 0.5 * tanh(x)"), backend="reference"),
        devsim.PerStep(nn.AvgPool2d(2), nn.Flatten()),
        devsim.SynapseLinear(12, 6, CELLS, update="pulses"),
        devsim.Recurrent("ideal_lif", 6, learn=["V_th"], parameters={"C_m": np.linspace(1e-6, 2e-6, 6)}),
        chunk=4, repeat=8, readout="rate",
    )  # fmt: skip
    body = nn.Sequential(devsim.SynapseConv2d(1, 3, 3, CELLS, padding=1), nn.BatchNorm2d(3), steps)
    return devsim.MultiHead(body, [nn.Linear(6, 2), nn.Linear(6, 3)])


def test_a_trained_network_comes_back_whole(tmp_path):
    net, x, path = network(), torch.rand(9, 1, 4, 4), tmp_path / "net.safetensors"
    devsim.initialize(net, x, 0.3)
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    net(x, 1).sum().backward()
    optimizer.step()
    devsim.save_network(net, path)
    for loaded in (devsim.load_network(path), devsim.load_network(path, network()).eval()):
        assert net.eval()(x, 1).std(0).min() > 0 and torch.equal(loaded(x, 1), net(x, 1))
        assert loaded.body[2][0].profile == SPREAD
    with pytest.raises(devsim.DevsimError, match="saved with another R_s"):
        devsim.load_network(path, network(SPREAD.replace(R_s=2)))
    with pytest.raises(devsim.DevsimError, match="the file exists"):
        devsim.save_network(net, path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(devsim.DevsimError, match="cannot be read"):
        devsim.load_network(path)


def test_own_modules_need_their_network(tmp_path):
    class Own(nn.Linear):
        pass

    devsim.save_network(
        net := nn.Sequential(Own(3, 3), devsim.Neurons("ideal_if")), path := tmp_path / "own.safetensors"
    )
    with pytest.raises(devsim.DevsimError, match="pass it as net="):
        devsim.load_network(path)
    assert torch.equal(
        devsim.load_network(path, nn.Sequential(Own(3, 3), devsim.Neurons("ideal_if")))[0].weight,
        net[0].weight,
    )


def test_a_full_disk_leaves_the_earlier_file(tmp_path, monkeypatch):
    devsim.save_network(nn.Linear(3, 3), path := tmp_path / "net.safetensors")
    before = path.read_bytes()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        devsim.save_network(nn.Linear(4, 4), path, overwrite=True)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["ideal_if", "ideal_lif", "vo2_rc"])
def test_nir_equations_give_the_same_spikes(name, tmp_path):
    nir = pytest.importorskip("nir")
    device = profile(name).replace(
        integrator="exponential", V_th={"spread": 0.1}, input_offset=0.1 * (name == "vo2_rc")
    )
    net = nn.Sequential(
        nn.Linear(5, 7), devsim.Repeat(40), devsim.Neurons(device, backend="reference")
    ).double()
    devsim.initialize(net, x := torch.rand(6, 5, dtype=torch.float64), 0.2)
    with pytest.warns(devsim.DevsimWarning, match="NIR does not hold.*held for 40 steps.*time step"):
        nir.write(tmp_path / "net.nir", devsim.to_nir(net))
    nodes = nir.read(tmp_path / "net.nir").nodes
    affine, cell = nodes["affine1"], nodes["if2" if name == "ideal_if" else "lif2"]
    current, v, spikes = x.numpy() @ affine.weight.T + affine.bias, 0, []
    for _ in range(40):
        if name == "ideal_if":
            v = v + cell.r * current * device.dt
        else:
            v = v - (cell.v_leak + cell.r * current - v) * np.expm1(-device.dt / cell.tau)
        spikes.append(v > cell.v_threshold)
        v = np.where(spikes[-1], cell.v_reset, v)
    assert np.any(spikes) and np.array_equal(spikes, net(x).detach())


@pytest.mark.parametrize(
    "device", [profile("vo2_switch"), profile("vo2_alif"), profile("ideal_lif").replace(reset="soft")]
)
def test_nir_refuses_what_it_has_no_counterpart_for(device):
    pytest.importorskip("nir")
    with pytest.raises(devsim.DevsimError, match="neither NIR's IF nor its LIF"):
        devsim.to_nir(nn.Sequential(nn.Linear(2, 2), devsim.Neurons(device)))


def test_nir_takes_an_unknown_only_if_it_is_linear():
    pytest.importorskip("nir")
    with pytest.raises(devsim.DevsimError, match=r"NIR cannot solve for unknowns \(w\)"):
        devsim.to_nir(nn.Sequential(nn.Linear(2, 2), devsim.Neurons(profile("diode"))))
    divider = edited("diode", "expm1(w / V_T)", "w / V_T").replace(I_s=0.026 / 8e3, dt="0.1 us")
    with pytest.warns(devsim.DevsimWarning, match="NIR does not hold"):
        cell = devsim.to_nir(nn.Sequential(nn.Linear(2, 2), devsim.Neurons(divider))).nodes["lif2"]
    np.testing.assert_allclose([cell.tau[0], cell.v_threshold[0]], [5e-6, 0.59 / 0.8], rtol=1e-9)
