"""Experiments on sequences, with analogue outputs, and with learned time constants."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import devsim
from devsim.experiment.document import load_document
from devsim.experiment.training import budget
from devsim.experiment.training.inspection import inspect_network, weight_sizes
from devsim.experiment.training.network import build_network
from devsim.experiment.training.settings import read_experiment
from devsim.experiment.training.tasks import build_tasks, with_steps
from devsim.experiment.training.time_constants import learned_time_constants
from devsim.experiment.training.trainer import build_trainer
from devsim.runs.folder import RunFolder

CPU = torch.device("cpu")
EXPERIMENT = """\
profile: vo2_rc
data: {name: own.npz, time_axis: 1}
network: {hidden: [12]}
training: {epochs: 1, batch_size: 16}
check: 0
"""


@pytest.fixture(autouse=True)
def own_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("own.npz", x=np.random.default_rng(0).random((60, 6, 4)), y=np.arange(60) % 4)
    np.savez("frames.npz", x=np.random.default_rng(0).random((60, 5, 2, 4, 4)), y=np.arange(60) % 4)
    Path("experiment.yaml").write_text(EXPERIMENT)


def built(*changes, name="experiment.yaml"):
    experiment = read_experiment(load_document(name, changes))
    tasks = build_tasks(experiment)
    return with_steps(experiment, tasks), tasks, build_network(experiment, tasks, 0, CPU)


def run(cli, *arguments):
    code, out, err = cli("run", *arguments, "--json", "--device", "cpu")
    assert code == 0, err
    return json.loads(out)


def test_sequences_set_the_number_of_steps():
    assert built()[0].network.steps == built("network.steps=6")[0].network.steps == 6
    assert built("data.time_axis=2")[0].network.steps == 4
    with pytest.raises(devsim.DevsimError, match=r"network\.steps: got 16, .* have 6 steps"):
        built("network.steps=16")
    with pytest.raises(devsim.DevsimError, match=r"network\.encoder"):
        built("network.encoder=poisson")


@pytest.mark.filterwarnings("error:.*may be sequences")
def test_what_may_be_a_sequence_is_flattened_only_with_a_word():
    assert built("data.time_axis=false")[0].network.steps == 16
    built("data={name: digits}")
    with pytest.warns(devsim.DevsimWarning, match=r"shape \[6, 4\] and may be sequences"):
        built("data={name: own.npz}")


@pytest.mark.parametrize(
    "changes",
    [
        (),
        ("network.kind=recurrent",),
        ("network.kind=convolutional", "network.channels=[3]", "data.name=frames.npz"),
        ("network.output=v", "network.readout=leaky", "network.readout_tau=3us"),
    ],
)
def test_chunks_leave_the_gradient_as_it_is(changes):
    found = []
    for chunk in (6, 2):
        _, [task], net = built(*changes, f"network.chunk={chunk}")
        nn.functional.cross_entropy(net.double()(task.train.x.double()), task.train.y).backward()
        found.append([parameter.grad for parameter in net.parameters()])
    assert all(gradient.any() for gradient in found[0])
    torch.testing.assert_close(*found)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["dense", "recurrent"])
@pytest.mark.parametrize(
    "changes",
    [
        ("tasks={kind: permuted, count: 2}", "memory_budget=22kB"),
        ("tasks={kind: split, count: 2}", "training.gradient=truncated", "training.window=4"),
        ("tasks={kind: split, count: 2, setting: class}", "training.gradient=eligibility"),
    ],
)
def test_every_method_holds_on_to_sequences_with_every_gradient(kind, changes):
    ended = {}
    for name in ("none", "ewc", "online_ewc", "si", "replay", "joint"):
        options = "{strength: 1e6}" if name in ("ewc", "online_ewc", "si") else "{}"
        experiment, tasks, net = built(f"network.kind={kind}", f"methods={{{name}: {options}}}", *changes)
        method = experiment.methods[name]
        trainer = build_trainer(experiment, net, [method.hook(net, next(iter(method.strengths), None))], 0)
        trainer.fit(tasks[0], 2)
        first = next(net.parameters()).detach().clone()
        trainer.fit(tasks[1], 4)
        ended[name] = (next(net.parameters()) - first).norm().item()
    assert all(0 < ended[name] < 0.7 * ended["none"] for name in ("ewc", "online_ewc", "si")), ended
    assert ended["none"] not in (ended["replay"], ended["joint"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("network.steps=1000000", r"about 786 GB .* has 16 GB.* 'memory_budget'"),
        ("network.hidden=[100000,100000]", r"about 325 GB .* 10,007,600,010 weights"),
    ],
)
def test_a_network_too_large_for_the_machine_is_refused_before_it_is_made(cli, monkeypatch, change, message):
    monkeypatch.setattr(budget, "_memory_of", lambda device: 16 * 10**9)
    Path("plain.yaml").write_text("profile: vo2_rc")
    code, _, err = cli("run", "plain.yaml", "--set", change, "--out", "run", "--device", "cpu")
    assert code and re.search(message, err), err
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("profile", "learn", "state", "formula"),
    [
        ("vo2_rc", "C_m", "v", lambda p: p["C_m"] / (1 / p["R_s"] + 1 / p["R_d"])),
        ("vo2_rc", "R_s", "v", lambda p: p["C_m"] / (1 / p["R_s"] + 1 / p["R_d"])),
        ("vo2_switch", "C_m", "v", lambda p: p["C_m"] / (1 / p["R_s"] + 1 / p["R_off"])),
    ],
)
def test_learned_time_constants_follow_from_the_equations(profile, learn, state, formula):
    layer = devsim.Neurons(profile, 5, learn=[learn])
    nn.init.normal_(next(layer.parameters()), std=0.2)
    table = learned_time_constants(layer)
    assert set(table.state) == {state} and table.learned.nunique() == 5
    np.testing.assert_allclose(table.learned, formula(layer.physical_values()).detach(), rtol=1e-9)
    np.testing.assert_allclose(table[["device", "start"]], formula(layer.profile.parameters), rtol=1e-9)


def test_a_learned_threshold_is_no_time_constant():
    assert learned_time_constants(devsim.Neurons("vo2_rc", 5, learn=["V_th"])).empty


@pytest.mark.long
def test_the_report_shows_learned_time_constants_and_the_clipped_drive(cli):
    changes = ["network.learn=[C_m]", "drive_range=[0V,1V]", "check=4"]
    result = run(cli, "experiment.yaml", *(f"--set={change}" for change in changes))
    folder = Path(result["folder"])
    table = pd.read_csv(folder / "time_constants.csv")
    assert len(table) == 12 and table.learned.nunique() > 6
    assert "Learned time constants" in (folder / "report.html").read_text("utf-8")
    assert pd.read_csv(folder / "trace.csv").drive.between(0, 1).all()
    assert json.loads((folder / "run.json").read_text())["settings"]["network"]["steps"] == 6
    [checkpoint] = folder.glob("checkpoints/*.safetensors")
    test = devsim.data.load("own.npz", time_axis=1)
    accuracy = devsim.Trainer(devsim.load_network(checkpoint)).evaluate(test)
    assert accuracy == result["methods"]["none"]["final_accuracy"]


def test_a_reservoir_trains_only_its_readout_on_outputs_of_about_one():
    experiment, [task], net = built("network.kind=reservoir", "network.output=current", "C_m=6uF")
    before = {name: tensor.clone() for name, tensor in net.state_dict().items()}
    outputs = net.time[:](task.train.x.transpose(0, 1))
    assert outputs.mean().abs() < 1e-3 and math.isclose(outputs.std(), 1, rel_tol=0.1)
    build_trainer(experiment, net, [], 0).fit(task)
    changed = {name for name, tensor in net.state_dict().items() if not torch.equal(tensor, before[name])}
    assert changed == {"readout.weight", "readout.bias"}


def test_a_network_with_its_own_loop_and_names_can_be_inspected(tmp_path):
    class Own(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.cells, self.b = nn.Linear(4, 9), devsim.Neurons("ideal_lif"), nn.Linear(9, 4)

        def forward(self, x):
            state, total = None, 0
            for x_t in x.unbind(1):
                spikes, state = self.cells.step(5 * self.a(x_t), state)
                total = total + spikes
            return self.b(total)

    net, task = Own(), devsim.data.load("own.npz", time_axis=1)
    inside = inspect_network(devsim.Trainer(net), task, RunFolder(tmp_path))
    assert (inside["layers"], inside["chunk"], inside["traced"]["steps"]) == ({"cells": 9}, None, 6)
    assert list(weight_sizes(net)) == ["a"]


@pytest.mark.long
def test_the_order_task_is_solved_only_with_the_right_time_constant():
    accuracies = []
    for capacitor in ("0.1nF", "1nF"):
        experiment, [task], net = built(f"C_m={capacitor}", name="temporal_order")
        trainer = build_trainer(experiment, net, [], 0)
        trainer.fit(task, experiment.training.epochs)
        accuracies.append(trainer.evaluate(task))
    assert accuracies[1] >= max(0.9, accuracies[0] + 0.4)


@pytest.mark.long
def test_the_reservoir_owes_its_accuracy_to_the_devices_memory(cli):
    result = run(cli, "reservoir", "--set=training.epochs=2", "--set=check=6")
    assert result["methods"]["none"]["final_accuracy"] > 0.95
    assert result["controls"]["memoryless"]["final_accuracy"] < 0.22
    assert pd.read_csv(Path(result["folder"]) / "outputs.csv").value.between(0, 3 * 50e-6).all()
