"""Experiments that learn in the cells, and without labels."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import devsim
from devsim.experiment.document import load_document
from devsim.experiment.training.trials import _BetweenTasks
from devsim.experiment.unsupervised.network import WinnerTakeAll
from devsim.experiment.unsupervised.settings import read_experiment
from devsim.learn.trainer import Trainer

SMALL = (
    "network.neurons=12",
    "network.steps=40",
    "training.epochs=1",
    "data.limit=100",
    "seeds=[0]",
    "check=0",
)


def run(cli, experiment, *changes, flags=("--json",), out="run"):
    code, text, err = cli("run", experiment, *(f"--set={change}" for change in changes), "--out", out, *flags)
    assert code == 0, err
    return json.loads(text) if "--json" in flags else text


@pytest.mark.long
def test_the_digits_are_learned_without_labels(cli):
    result = run(cli, "stdp_digits", "seeds=[0]", "check=10")
    assert result["accuracy"] >= max(0.75, result["untrained"]["accuracy"] + 0.2)
    assert not result["warnings"] and result["writes"] is None
    assert result["check"]["reverse_biased"] == 0 and 0 < result["check"]["mean_power"] < 1
    # The weights come to look like the mean digit of the class that their neuron is named for.
    train, names = devsim.data.load("digits").train, pd.read_csv("run/neurons.csv")["class"]
    means = torch.nn.functional.normalize(
        torch.stack([train.x[train.y == k].mean(0).flatten() for k in range(10)])
    )
    assert ((pd.read_csv("run/weights.csv").to_numpy() @ means.numpy().T).argmax(1) == names).mean() > 0.85


@pytest.mark.long
def test_labels_name_the_neurons_and_change_no_weight(cli):
    x = np.random.default_rng(0).random((120, 10))
    np.savez("first.npz", x=x, y=np.arange(120) % 2)
    cells = "synapses={profile: reram_wearing, update: pulses}"
    text = run(cli, "stdp_digits", *SMALL, "data.name=first.npz", cells, "stdp.potentiation=2 %", flags=())
    assert "untrained" in text and "write energy" in text
    result = json.loads(Path("run/run.json").read_text("utf-8"))["results"]
    assert result["writes"] > 0 and result["write_energy"] > 0
    Path("run/report.html").unlink()
    assert cli("report", "run")[0] == 0 and Path("run/report.html").read_text("utf-8").count("<img") == 2

    real = devsim.data.datasets.load

    def relabelled(*arguments, **options):
        return real(*arguments, **options).mapped(lambda part: replace(part, y=part.y.sort().values))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devsim.data.datasets, "load", relabelled)
        run(cli, "stdp_digits", *SMALL, "data.name=first.npz", cells, "stdp.potentiation=2 %", out="other")
    assert pd.read_csv("run/weights.csv").equals(pd.read_csv("other/weights.csv"))
    assert not pd.read_csv("run/neurons.csv").equals(pd.read_csv("other/neurons.csv"))


def test_only_the_first_to_fire_are_heard_and_silence_is_wrong():
    task = devsim.data.load("digits")
    net = WinnerTakeAll(read_experiment(load_document("stdp_digits", SMALL)), task.train, 10, 0)
    pre, post = net.spikes(task.train.x[:50])
    free = net.neurons(net.linear(pre))
    first = torch.where(free.any(0), free.argmax(0), len(free))
    assert torch.equal(post, free * (first == first.amin(1, keepdim=True))) and 0 < post.sum() < free.sum()
    net.name_neurons(task.train)
    assert Trainer(net).evaluate(task) > 0.15
    net.bias.fill_(-100)
    assert Trainer(net).evaluate(task) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("training.winners=100", "fewer than the 100 neurons"),
        ("vary.V_th=1V,2V", "has no 'vary'"),
        ("stdp.tau_pre=1V", "stdp.tau_pre"),
        ("network.hidden=[4]", "hidden"),
        ("data.name=wide.npz", "chance of a spike"),
        ("data.time_axis=2", "static samples"),
    ],
)
def test_refusals(cli, change, message):
    np.savez("wide.npz", x=np.linspace(-1, 1, 300).reshape(100, 3), y=np.arange(100) % 2)
    code, _, err = cli("run", "stdp_digits", "--set", change, "--out", "run")
    assert code and message in err and not Path("run").exists()


@pytest.mark.long
def test_metaplasticity_on_wearing_cells_resumes_exactly(cli, monkeypatch):
    changes = (
        "network.hidden=[16]",
        "network.steps=8",
        "tasks.count=2",
        "training.epochs=2",
        "data.limit=200",
    )
    changes += ("methods={metaplasticity: {strength: 1}}", "synapses.endurance=3", "seeds=[0]", "check=0")
    whole, store = run(cli, "pulsed_digits", *changes, out="whole")["methods"], _BetweenTasks.store

    def interrupted(*arguments):
        store(*arguments)
        raise devsim.DevsimError("stopped")

    with monkeypatch.context() as patch:
        patch.setattr(_BetweenTasks, "store", interrupted)
        assert cli("run", "pulsed_digits", *(f"--set={change}" for change in changes), "--out", "run")[0]
    resumed = run(cli, "pulsed_digits", *changes, flags=("--json", "--resume"))["methods"]
    nets = [devsim.load_network(next(Path(folder).glob("checkpoints/*"))) for folder in ("whole", "run")]
    torch.testing.assert_close(nets[0].state_dict(), nets[1].state_dict(), rtol=0, atol=0)
    for key in ("writes", "write_energy", "failed_cells"):
        assert (
            whole["metaplasticity"][key] == resumed["metaplasticity"][key] == devsim.writes(nets[0])[key] > 0
        )


@pytest.mark.long
def test_metaplasticity_remembers_more_with_fewer_writes(cli):
    smaller = ("network.hidden=[128]", "network.steps=8", "training.epochs=5", "seeds=[0]", "check=0")
    none, ours = run(cli, "pulsed_digits", *smaller, "methods={none: , metaplasticity: {strength: 0.7}}")[
        "methods"
    ].values()
    assert ours["final_accuracy"] > none["final_accuracy"] + 0.1 and ours["writes"] < none["writes"]
