"""What users stored with a release opens whole. The samples in format1 are synthetic, and never change."""

import json
import math
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

import devsim
from tests.compatibility.records import record, within

KINDS = ("simulate", "sweep", "fit", "train", "train_sweep")
CHECKPOINT = "runs/train/checkpoints/ewc-strength100-seed0.safetensors"


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format1"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_a_profile_and_its_model():
    profile = devsim.load_profile("profile.yaml")
    assert (profile.name, profile.integrator, profile.substeps) == ("stored", "euler", 2)
    numbers = [profile.dt, profile.input_scale, profile.input_offset, profile.threshold_noise]
    assert [*numbers, profile.spread["V_th"]] == pytest.approx([1e-5, 1e-4, 1e-6, 0.01, 0.05], abs=0)
    period = 1e-4 * math.log(2) + 20e-6  # to half of I R_d, and then the rest
    assert devsim.simulate(profile, "20 uA", "2 ms").frequency == pytest.approx(1 / period, rel=1e-6)


def test_a_fitted_profile():
    profile = devsim.load_profile("runs/fit/profile.yaml")
    assert profile.parameters["C_m"] == pytest.approx(2e-9, rel=1e-3, abs=0)
    assert (profile.provenance["verdict"], profile.provenance["parameters"]["C_m"]) == ("good", "fitted")


@pytest.mark.parametrize("kind", KINDS)
def test_an_experiment_means_what_it_meant(cli, kind):
    code, _, err = cli("run", f"{kind}.yaml", "--out", "again")
    assert code == 0, err
    old, new = record(f"runs/{kind}"), record("again")
    assert within(old["settings"], new["settings"]) and old["inputs"] == new["inputs"]
    assert old["results"].keys() <= new["results"].keys()
    assert {path.name for path in Path("runs", kind).iterdir()} <= {
        path.name for path in Path("again").iterdir()
    }


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_folder_gives_its_report(cli, kind):
    assert cli("report", f"runs/{kind}")[0] == 0
    assert "<img" in Path("runs", kind, "report.html").read_text("utf-8")
    assert within(
        record(f"runs/{kind}")["profile"], devsim.load_profile(record(f"runs/{kind}")["profile"]).to_dict()
    )


@pytest.mark.parametrize(("kind", "key"), [("train", "methods"), ("train_sweep", "points")])
def test_a_run_resumes_from_what_it_stored(cli, kind, key):
    before = record(f"runs/{kind}")["results"][key]
    code, out, err = cli("run", f"{kind}.yaml", "--out", f"runs/{kind}", "--resume", "--json")
    assert code == 0, err
    after = json.loads(out)[key]
    assert all(map(within, before, after)) if kind == "train_sweep" else within(before, after)


def test_a_checkpoint_answers_as_it_did():
    net, expected = devsim.load_network(CHECKPOINT), safetensors.torch.load_file("answers.safetensors")
    assert expected["logits"].std(0).min() > 0
    torch.testing.assert_close(net(expected["x"], 1), expected["logits"])


@pytest.mark.parametrize("name", ["layers", "chunked", "converted", "convolutional"])
def test_a_network_that_was_saved_whole_answers_as_it_did(name):
    stored = torch.load("networks.pt", weights_only=False)
    net, expected = stored["networks"][name], stored["answers"][name]
    found = net(stored["x"])
    found = torch.cat(found, 1) if isinstance(found, list) else found
    assert expected.std(0).max() > 0
    torch.testing.assert_close(found, expected)
    found.square().sum().backward()
    assert sum(p.grad.abs().sum() for p in net.parameters() if p.grad is not None) > 0


def test_hooks_that_were_saved_whole_go_on_protecting_their_network():
    stored = torch.load("networks.pt", weights_only=False)
    ewc, net = stored["ewc"], stored["networks"]["converted"]
    assert ewc.net is net and stored["penalty"] > 0
    torch.testing.assert_close(ewc.penalty(), stored["penalty"])
    devsim.Trainer(net, [ewc, *stored["hooks"]]).fit(stored["task"])
    assert ewc.penalty() != stored["penalty"]
