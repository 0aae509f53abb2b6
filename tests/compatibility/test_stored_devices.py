"""Format 1 also holds devices, circuits and the runs on them. These samples are synthetic too, and never change."""

import json
import math
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

import devsim
from tests.compatibility.records import record, within

SAMPLES = Path(__file__).with_name("format1_devices")
RUNS = sorted(path.name for path in (SAMPLES / "runs").iterdir())


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_a_device_with_an_unknown_on_its_bench():
    profile = devsim.load_profile("device.yaml")
    assert profile.drive_range == (0, 10)

    def phase(resistance, start, end):  # 6 V behind 20 kohm, into 1 nF
        rest = 6 * resistance / (resistance + 20e3)
        return 1e-9 / (1 / resistance + 1 / 20e3) * math.log((rest - start) / (rest - end))

    period = phase(100e3, 1, 2) + phase(1e3, 2, 1)
    assert devsim.simulate(profile, "6 V", "200 us").frequency == pytest.approx(1 / period, rel=1e-6)


def test_a_circuit_of_that_device():
    found = devsim.simulate("circuit.yaml", "14 V", "6 us")
    then = record("runs/simulate")
    assert found.profile == devsim.load_profile(then["profile"])
    assert found.frequency == pytest.approx(then["results"]["frequency"], rel=1e-3)


def test_repeated_cells_that_share_heat():
    values = devsim.load_profile("cells.yaml").parameters
    assert (values["V_1_1"], values["V"], values["S_c"]) == (12.5, 9.55, 4e-6)


def test_fitted_profiles_keep_their_covariance_and_their_spread():
    alone, wafer = (devsim.load_profile(f"runs/{name}/profile.yaml") for name in ("fit", "fit_each"))
    assert within(record("runs/fit")["profile"]["covariance"], alone.covariance.to_dict())
    assert wafer.correlations == {("R_off", "V_th"): 0.84978}
    assert wafer.spread["V_th"] > 0 and wafer.threshold_noise > 0


@pytest.mark.long
@pytest.mark.parametrize("name", RUNS)
def test_an_experiment_means_what_it_meant(name):
    old, new = record(f"runs/{name}"), record(devsim.run(f"{name}.yaml", out="again").folder)
    assert within(old["settings"], new["settings"]) and old["inputs"] == new["inputs"]
    assert old["results"].keys() <= new["results"].keys()


@pytest.mark.parametrize("name", RUNS)
def test_a_run_folder_gives_its_report(cli, name):
    assert cli("report", f"runs/{name}")[0] == 0
    assert "<img" in Path("runs", name, "report.html").read_text("utf-8")
    profile = record(f"runs/{name}")["profile"]
    assert within(profile, devsim.load_profile(profile).to_dict())


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "key"),
    [("sweep", "locked"), ("fit_each", "counts"), ("sequence", "controls"), ("pulsed", "methods")],
)
def test_a_run_resumes_from_what_it_stored(cli, name, key):
    before = record(f"runs/{name}")["results"][key]
    code, out, err = cli("run", f"{name}.yaml", "--out", f"runs/{name}", "--resume", "--json")
    assert code == 0, err
    assert within(before, json.loads(out)[key])


@pytest.mark.parametrize("name", ["sequence", "reservoir", "pulsed"])
def test_a_checkpoint_answers_as_it_did(name):
    [path] = Path("runs", name, "checkpoints").iterdir()
    expected = safetensors.torch.load_file("answers.safetensors")
    x = expected["x"].flatten(1) if name == "pulsed" else expected["x"]
    assert expected[name].std(0).min() > 0
    torch.testing.assert_close(devsim.load_network(path)(x), expected[name])


@pytest.mark.parametrize("name", ["sequence", "analogue", "pulsed"])
def test_a_network_that_was_saved_whole_answers_as_it_did(name):
    stored = torch.load("networks.pt", weights_only=False)
    expected = stored["answers"][name]
    assert expected.std(0).max() > 0
    torch.testing.assert_close(stored["networks"][name](stored["x"]), expected, rtol=1e-4, atol=0)


def test_rules_that_were_saved_whole_go_on_learning():
    stored = torch.load("networks.pt", weights_only=False)
    assert stored["metaplasticity"].net is stored["networks"]["sequence"]
    cells = stored["networks"]["pulsed"][1]
    before, pre, post = cells.effective_weight().clone(), torch.zeros(6, 1, 8), torch.zeros(6, 1, 4)
    pre[:3], post[4:] = 1, 1
    stored["stdp"].update(pre, post)
    assert (cells.effective_weight() - before).mean() > 0
