"""Follow the tutorial as a new user would, and start from each file that `devsim new` writes."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import devsim
from devsim.files import shipped

TUTORIAL = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text("utf-8")
HOSTILE = "=1+1<img src=x onerror=alert(1)>$x$"


def assert_self_contained(page):
    text = re.sub(r"data:image/svg\+xml;base64,[^\"]*", "", page.read_text("utf-8"))
    assert not re.search(r"<script|<img src=x|https?:|url\(|src=\"[^\"]", text) and 'class="lead"' in text


@pytest.mark.long
def test_the_tutorial(cli, tmp_path, monkeypatch):
    (folder := tmp_path / "mes données").mkdir()
    monkeypatch.chdir(folder)
    results = {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL, re.S)).splitlines():
        code, out, err = cli(*(arguments := shlex.split(line)[1:]), "--json")
        assert code == 0, (line, err)
        results[arguments[-1]] = json.loads(out)
    found, switch = results["fit"], results["own-fit"]
    assert (found["ranking"][0]["profile"], found["verdict"]) == ("selector", "good")
    values = [found["parameters"][name]["value"] for name in ("I_0", "V_th", "R_on")]
    assert found["error"] < 0.011 and values == pytest.approx([5e-6, 2.21, 400], rel=0.02)
    assert switch["ranking"][0]["profile"] == "device" and switch["verdict"] == "poor"
    simulated = {
        "": results["wave"]["frequency"],
        "own-": devsim.simulate("own-fit/profile.yaml", "6 V", "200 us").frequency,
    }
    for own, expected in simulated.items():
        methods = results[f"{own}learning"]["methods"]
        assert results[f"{own}map"]["regimes"]["oscillating"] > 20
        assert methods["ewc"]["final_accuracy"] > max(0.8, methods["none"]["final_accuracy"])
        if shutil.which("ngspice"):
            printed = subprocess.run(
                ["ngspice", "-b", f"{own}bench.cir"], capture_output=True, text=True
            ).stdout
            frequency = float(re.search(r"oscillation_hz\s*=\s*(\S+)", printed)[1])
            assert frequency == pytest.approx(expected, rel=0.01)
    pages = list(folder.glob("*/report.html"))
    assert len(pages) == 7
    for page in pages:
        assert_self_contained(page)


@pytest.mark.long
def test_a_new_model_fits_a_new_measurement(cli):
    assert cli("new", "measurement")[0] == cli("new", "model")[0] == 0
    fit = devsim.fit("model.yaml", "measurement.csv", drive="6 V", parameters={"R_s": 15e3, "V_bend": 10})
    found = [fit[name].value for name in ("V_th", "V_hold", "R_on", "C_m")]
    assert fit.verdict == "good" and found == pytest.approx([2, 0.8, 1e3, 1e-9], rel=0.03, abs=0)


@pytest.mark.parametrize("name", shipped("device_profiles"))
def test_a_new_profile_is_its_original(cli, name):
    assert cli("new", "profile", "--profile", name)[0] == 0
    assert devsim.load_profile("profile.yaml").replace(source="") == devsim.load_profile(name).replace(
        source=""
    )
    assert "the file exists" in cli("new")[2]


@pytest.mark.long
def test_names_stay_text_in_every_report_and_table(cli):
    devsim.load_profile(
        devsim.load_profile("vo2_switch").to_dict() | {"name": HOSTILE, "source": HOSTILE}
    ).save(name := "=odd.yaml")
    for kind in ("measurement", "fit", "sweep", "experiment"):
        assert cli("new", kind, *["--profile", name] * (kind != "measurement"))[0] == 0
    Path("measurement.csv").rename(f"{HOSTILE}.csv")
    small = ["--set=network.hidden=[8]", "--set=training.epochs=1", "--set=methods=[none]", "--set=check=3"]
    for arguments in (
        ["run", "fit.yaml", "--set", f"data=[{{file: '{HOSTILE}.csv', drive: 6V}}]"],
        ["run", "sweep.yaml", "--set", "table=csv", "--vary", "R_s=30k,40k"],
        ["simulate", name, "--drive", "5V", "--duration", "1ms"],
        ["run", "experiment.yaml", *small],
        ["run", "experiment.yaml", *small, "--vary", f"profile={name},vo2_rc"],
    ):
        code, _, err = cli(*arguments)
        assert code == 0, err
    pages = list(Path("runs").glob("*/report.html"))
    assert len(pages) == 5
    for page in pages:
        assert_self_contained(page)
        assert "&lt;img src=x" in page.read_text("utf-8")
    for table in Path("runs").glob("*/*.csv"):
        assert not re.search(r'(^|,)"?[=@]', table.read_text("utf-8"), re.M), table
