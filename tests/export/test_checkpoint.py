import errno
import os

import numpy as np
import pytest
import torch
from torch import nn

import devsim
from devsim.export.checkpoint import read_tensors
from devsim.nn.standardize import Standardize
from devsim.nn.time import TimeFirst
from tests.support import profile

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
SPREAD = profile("vo2_rc").replace(V_th={"spread": "10 %"})
CELLS = profile("reram_synapse").replace(levels=8, stuck_high=0.02, program_noise=0.02, G_max={"spread": 0.1})
FILM = {
    "model": "volatile_conductance",
    "parameters": {"G_off": "0.1 mS", "G_on": "1 mS", "P_half": "1 mW", "steepness": 2, "tau": "5 us"},
    "dt": "1 us",
    "input_scale": "1 V",
}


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


def analogue(output="v"):
    device = SPREAD.replace(drive_range=["0 V", "1 V"])
    loop = devsim.Recurrent(FILM, 4, output="heat", backend="reference")
    traces = devsim.Neurons(device, output=output, backend="reference")
    time = devsim.Chunked(traces, loop, Standardize([4]), chunk=4, readout="leaky", tau=3)
    return nn.Sequential(TimeFirst(), nn.Linear(3, 4), time)


def test_drive_ranges_analogue_outputs_and_sequences_come_back(tmp_path):
    net, x, path = analogue(), 5 * torch.randn(2, 9, 3), tmp_path / "net.safetensors"
    net[2][2].calibrate(torch.randn(5, 4))
    expected = net(x)
    devsim.save_network(net, path)
    for loaded in (devsim.load_network(path), devsim.load_network(path, analogue())):
        assert loaded[2][0].profile.drive_range == (0, 1) and expected.std() > 0
        torch.testing.assert_close(loaded(x), expected)
    with pytest.raises(devsim.DevsimError, match="saved with output='v'"):
        devsim.load_network(path, analogue(None))
    # A reader that knows no outputs takes this for a profile, and so refuses the file.
    with pytest.raises(devsim.DevsimError, match="output"):
        devsim.load_profile(read_tensors(path)[1]["profiles"]["2.0"])


def test_cells_come_back_as_worn_as_they_were(tmp_path):
    cells = profile("reram_wearing").replace(
        fatigue=0.01, endurance={"value": 20, "spread": 0.3}, write_noise=0
    )
    layer = devsim.SynapseLinear(4, 3, cells, update="pulses")

    def shaken(layer):
        for change in (0, 0.1, -0.1, 0.1):
            layer.weight.data += change
            layer.write()
        return layer

    devsim.save_network(shaken(layer), path := tmp_path / "net.safetensors")
    loaded = devsim.load_network(path)
    assert loaded.cells.failed().any() and loaded.cells.state_wear.any() and loaded.cells.write_energy.any()
    torch.testing.assert_close(shaken(loaded).state_dict(), shaken(layer).state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "command", [("export", "--to", "spice"), ("export", "--to", "verilog-a"), ("profiles",)]
)
def test_a_drive_range_is_shown_but_leaves_the_exported_device_alone(cli, tmp_path, command):
    outputs = []
    for limits in (None, ["0 V", "6 V"]):
        profile("vo2_switch").replace(drive_range=limits).save(path := tmp_path / "a.yaml", overwrite=True)
        code, out, err = cli(command[0], str(path), *command[1:])
        assert code == 0, err
        outputs.append(out)
    assert "0 V to 6 V" in outputs[1] if command == ("profiles",) else outputs[0] == outputs[1]
