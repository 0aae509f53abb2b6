import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import torch

import devsim
from devsim.experiment.training import trials

IMPERFECT = """\
profile: vo2_rc
parameters: {threshold_noise: 5 %}
spread: 10 %
synapses: {levels: 32, read_noise: 2 %, write_noise: 10 %, update: pulses}
tasks: {kind: split, count: 5, setting: domain}
network: {hidden: [24], steps: 6, encoder: poisson}
training: {epochs: 2}
methods: {online_ewc: {strength: 10, samples: 32}, si: {strength: 1}, replay: {samples: 50}}
check: 50
"""
SMALL = "profile: vo2_rc\nnetwork: {hidden: [48], steps: 8}\ntraining: {epochs: 4, learning_rate: 2e-2}\ncheck: 0\n"


def run(cli, text, *arguments):
    Path("experiment.yaml").write_text(text)
    code, out, err = cli("run", "experiment.yaml", "--json", "--device", "cpu", *arguments)
    assert code == 0, err
    return json.loads(out)


def scores(result):
    return {name: method | {"seconds": 0} for name, method in result["methods"].items()}, result["check"]


@pytest.mark.long
def test_a_run_that_is_killed_or_out_of_disk_resumes_to_the_same_result(cli, monkeypatch):
    whole = run(cli, IMPERFECT, "--out", "whole")
    command = [sys.executable, "-m", "devsim", "run", "experiment.yaml", "--out", "broken", "--device", "cpu"]
    with subprocess.Popen(
        command, env=os.environ | {"OMP_NUM_THREADS": "1"}, stderr=subprocess.DEVNULL
    ) as process:
        while not list(Path("broken").glob("trials/online*")) and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert not Path("broken/report.html").exists()

    write = trials.write_tensors
    for method in ("si", "replay"):

        def until_full(path, tensors, about, method=method):
            if about["trial"]["method"] == method and len(about["trial"]["test"]) == 3:
                raise OSError(28, "No space left on device", str(path))
            write(path, tensors, about)

        with monkeypatch.context() as patch:
            patch.setattr(trials, "write_tensors", until_full)
            code, _, err = cli("run", "experiment.yaml", "--out", "broken", "--resume", "--device", "cpu")
        assert code == 2 and "No space left" in err
    assert scores(run(cli, IMPERFECT, "--out", "broken", "--resume")) == scores(whole)
    for path in Path("whole/checkpoints").iterdir():
        ours, theirs = (
            devsim.load_network(Path(root, "checkpoints", path.name)).state_dict()
            for root in ("whole", "broken")
        )
        assert all(torch.equal(ours[name], theirs[name]) for name in ours)
    page = Path("whole/report.html").read_text("utf-8")
    assert "Domain-incremental" in page and "Left out are" in page and "updated by pulses" in page
    energy = pd.read_csv("whole/energy.csv")
    assert (
        energy.energy.sum() == pytest.approx(whole["check"]["energy"]["total"]) and (energy.energy > 0).all()
    )


@pytest.mark.long
def test_transfer_follows_from_the_matrix_and_tensorboard_changes_nothing(cli):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    text = SMALL + "tasks: {count: 2}\nparameters: {threshold_noise: 5 %}\n"
    plain, logged = run(cli, text), run(cli, text, "--set", "tensorboard=true", "--out", "run")
    assert scores(plain) == scores(logged)
    found, untrained = (
        plain["methods"]["none"],
        json.loads(Path("run/trials/none-seed0.json").read_text())["untrained"],
    )
    matrix = found["accuracy_matrix"]
    assert (found["backward_transfer"], found["forward_transfer"]) == pytest.approx(
        (matrix[1][0] - matrix[0][0], matrix[0][1] - untrained[1])
    )
    log = events.EventAccumulator("run/tensorboard/none-seed0").Reload()
    assert log.Scalars("test_accuracy_so_far")[-1].value == pytest.approx(found["final_accuracy"])
    assert len(log.Scalars("spike_rate/time.neurons1")) == 8


@pytest.mark.long
def test_any_key_is_swept_here_or_on_a_cluster(cli, cluster):
    text = SMALL + "synapses: {levels: 2}\nspread: 30 %\n"
    vary = ["--vary", "training.defect_aware=false,true", "--vary", "C_m=2uF:3uF:2"]
    here = run(cli, text, *vary, "--out", "here")
    table = pd.read_csv("here/sweep.csv")
    assert list(table.C_m) == [2e-6, 3e-6] * 2 and table.final_accuracy.nunique() == 4
    assert table.final_accuracy[3] == run(cli, text)["methods"]["none"]["final_accuracy"]
    Path("here/points/1.json").unlink()
    assert run(cli, text, *vary, "--out", "here", "--resume")["points"] == here["points"]
    assert run(cli, text, *vary, "--scheduler", cluster[0])["points"] == here["points"]
    code, _, err = cli("run", "experiment.yaml", "--vary", "synapses.levels=4,1", "--out", "bad")
    assert code == 2 and "levels: got 1" in err and not Path("bad").exists()


def test_a_convolutional_checkpoint_exports_to_nir(cli):
    nir = pytest.importorskip("nir")
    changes = [
        "network.kind=convolutional",
        "network.channels=[3]",
        "training.epochs=1",
        "spread=5%",
        "synapses.levels=8",
    ]
    run(cli, SMALL + "tasks: split\n", *(f"--set={change}" for change in changes), "--out", "run")
    arguments = ("export", "run/checkpoints/none-seed0.safetensors", "--to", "nir")
    assert "5 heads" in cli(*arguments)[2]
    assert "time step" in json.loads(cli(*arguments, "--head", "2", "--json")[1])["lost"]
    assert nir.read("none-seed0.nir").nodes["lif2"].tau.shape == (3, 4, 4)


@pytest.mark.parametrize("changes", ["vo2_rc", "vo2_lif", "vo2_alif", "vo2_switch C_m=1uF"])
@pytest.mark.long
def test_devices_learn_the_digits_as_well_as_the_ideal_neuron(cli, changes):
    name, *more = changes.split()
    result = run(cli, f"profile: {name}\n", *(f"--set={change}" for change in more))
    assert result["methods"]["none"]["final_accuracy"] > 0.963  # ideal_lif reaches 98.3 %
    assert result["check"]["accuracy"]["accurate"] > 0.95
