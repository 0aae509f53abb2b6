"""A user's model against its response to a drive, and the fit as a command."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.special import wrightomega

import devsim
from tests.fitting.synthetic import DEVICE, exact_trace, iv_loop
from tests.support import profile

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
RC = {
    "input": {"i_in": "A"},
    "parameters": {
        "R": {"unit": "ohm", "above": 0},
        "C": {"unit": "F", "above": 0},
        "V_0": {"unit": "V", "default": 0},
    },
    "states": {"v": {"unit": "V", "start": "V_0"}},
    "equations": ["dv/dt = (i_in - v / R) / C"],
}
GUESS = {"model": RC, "parameters": {"R": "50 Mohm", "C": "20 pF"}}
TIME = np.linspace(-1e-3, 6e-3, 351)
NOISE = np.random.default_rng(0).normal(0, 2e-4, len(TIME))
STEP = 100e-12 * 500e6 * -np.expm1(-np.maximum(TIME, 0) / 1e-3) + NOISE


def step_response():
    return pd.DataFrame({"t": TIME, "v": STEP})


@pytest.mark.parametrize(("time", "volts"), [(("s", 1), ("V", 1)), (("us", 1e6), ("mV", 1e3))])
def test_picofarads_and_megohms_from_guesses_ten_times_off(time, volts):
    data = pd.DataFrame({f"t ({time[0]})": TIME * time[1], f"v ({volts[0]})": STEP * volts[1]})
    fit = devsim.fit(
        GUESS, data, ["R", "C"], drive="100 pA", bounds={"R": ("1 Mohm", "10 Gohm"), "C": "0.1pF:100pF"}
    )
    assert (fit.verdict, fit.undetermined) == ("good", [])
    assert fit["R"].low < 500e6 < fit["R"].high < 505e6 and 1.97e-12 < fit["C"].low < 2e-12 < fit["C"].high


def test_a_recorded_drive():
    current = 100e-12 * np.sin(2e3 * (time := TIME - TIME[0]))
    voltage = 0.05 * (np.sin(2e3 * time) - 2 * np.cos(2e3 * time) + 2 * np.exp(-time / 1e-3)) / 5
    fit = devsim.fit(GUESS, pd.DataFrame({"t": time + 17, "I (pA)": current * 1e12, "V": voltage + NOISE}))
    assert fit.values == pytest.approx({"R": 500e6, "C": 2e-12}, rel=0.02, abs=0)
    assert fit.files[0]["columns"]["I (pA)"] == "drive"


def test_a_decay_fixes_only_the_product():
    data = pd.DataFrame({"t": TIME[50:], "v": 0.05 * np.exp(-TIME[50:] / 1e-3) + NOISE[50:]})
    fit = devsim.fit(GUESS | {"parameters": {"R": 1e7, "C": 1e-11}}, data, drive=0, parameters={"V_0": 0.05})
    assert fit.undetermined == ["R", "C"] and "R, C: it fixes only their products" in " ".join(fit.warnings)
    assert fit["R"].value * fit["C"].value == pytest.approx(1e-3, rel=0.01)
    assert fit.intervals["R"] == (0, np.inf) and fit.summary()["parameters"]["R"]["high"] is None


def test_a_bound_and_the_limit_of_steps_are_named():
    fit = devsim.fit(GUESS, step_response(), drive="100pA", bounds={"R": ":400Mohm"})
    assert fit.on_bound == ["R"] and "R ended on its upper bound, 400 Mohm" in " ".join(fit.warnings)
    assert fit.verdict == "poor" and fit["R"].low < fit["R"].high == 400e6
    fit = devsim.fit(GUESS, step_response(), drive="100pA", max_steps=1)
    assert fit.verdict == "poor" and "R, C stopped at its limit of 1 steps" in fit.causes[-1]


def test_missing_cells_are_listed_or_dropped_on_request(cli, tmp_path):
    lines = ["t,v", *(f"{t},{v}" for t, v in zip(TIME, STEP, strict=True))]
    lines[99], lines[199], lines[299] = f"{TIME[98]},", f"{TIME[198]},NaN", f",{STEP[298]}"
    (tmp_path / "step.csv").write_text("\n".join(lines))
    devsim.load_profile(GUESS).save(tmp_path / "rc.yaml")
    code, _, error = cli("fit", "rc.yaml", "step.csv", "--drive", "100pA")
    assert code == 2 and "step.csv: lines 100, 200, 300" in error and "--drop-missing" in error
    result = json.loads(
        cli("fit", "rc.yaml", "step.csv", "--drive", "100pA", "--drop-missing", "--json", "--out", "o")[1]
    )
    assert result["parameters"]["C"]["value"] == pytest.approx(2e-12, rel=0.01, abs=0)
    assert "3 rows dropped" in (tmp_path / "o/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "the drive is missing"),
        ({"drive": "1V"}, "that is a voltage"),
        ({"drive": 1e-10, "free": "R,c"}, "Did you mean 'C'"),
        ({"drive": 1e-10, "bounds": {"R": "2k:1k"}}, "a lower bound below"),
        ({"drive": 1e-10, "free": "C", "bounds": {"R": "1k:2k"}}, "is not free"),
        ({"drive": 1e-10, "parameters": {"R": 1, "C": 1}}, "nothing is left to fit"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(devsim.DevsimError, match=message):
        devsim.fit(GUESS, step_response(), **options)


@pytest.mark.long
def test_the_command_and_its_experiment_file_agree_and_leave_a_usable_profile(cli, python, tmp_path):
    rng = np.random.default_rng(0)
    iv_loop(DEVICE, rng).to_csv(tmp_path / "<b>loop.csv", index=False)
    for name, drive in (("a.csv", 5), ("b.csv", 8)):
        exact_trace(DEVICE, drive, rng).iloc[:, :2].to_csv(
            tmp_path / name, index=False, header=name == "a.csv"
        )
    (tmp_path / "fit.yaml").write_text(
        "kind: fit\nprofile: vo2_switch\nparameters: {R_s: 15k}\ndata: [{file: a.csv, drive: 5V}]\n"
        "hold_out: [{file: b.csv, drive: 8V}]\n"
    )
    flags = ["a.csv", "--hold-out", "b.csv", "--drive", "5V", "--drive", "8V", "--set", "R_s=15k"]
    result = json.loads(cli("fit", "vo2_switch", *flags, "--json", "--out", "one")[1])
    assert json.loads(cli("run", "fit.yaml", "--json")[1])["parameters"] == result["parameters"]
    assert result["verdict"] == result["files"][1]["verdict"] == "good"
    assert "b.csv: 'column 1' is taken as the time" in " ".join(result["warnings"])
    profile = devsim.load_profile(tmp_path / "one/profile.yaml")
    assert (
        profile.provenance["files"]["a.csv"] == hashlib.sha256((tmp_path / "a.csv").read_bytes()).hexdigest()
    )
    assert [profile.provenance["parameters"][name] for name in ("C_m", "R_s")] == ["fitted", "set"]
    assert profile.replace(C_m=1e-9).provenance["parameters"]["C_m"] == "set"

    (tmp_path / "joint.yaml").write_text(
        "kind: fit\nprofile: vo2_switch\ndata: [<b>loop.csv, {file: a.csv, drive: 5V}]\n"
    )
    script = (
        "import sys; from devsim.cli import main\ntry: main()\nfinally: assert 'torch' not in sys.modules"
    )
    joint = json.loads(
        python("-c", script, "run", "joint.yaml", "--json", "--out", "two", cwd=tmp_path).stdout
    )
    assert joint["undetermined"] == [] and joint["parameters"]["R_s"]["value"] == pytest.approx(
        15e3, rel=0.05
    )
    assert "<b>loop" not in (tmp_path / "two/report.html").read_text()


def test_the_resistance_of_the_electrodes_from_a_trace():
    device, time = profile("diode").replace(V_th=5), np.linspace(0, 30e-6, 300)

    def current(v):
        return 0.026 / 2e3 * wrightomega(np.log(2e-11 / 0.026) + (v + 2e-11) / 0.026) - 1e-14

    def rate(t, v):
        return ((4 * t / time[-1] - v) / 10e3 - current(v)) / 1e-9

    [voltage] = solve_ivp(rate, time[[0, -1]], [0.0], "LSODA", time, rtol=1e-10, atol=1e-12).y
    data = pd.DataFrame(
        {"t (s)": time, "V (V)": voltage + NOISE[:300], "I (A)": current(voltage) + 1e-3 * NOISE[51:]}
    )
    fit = devsim.fit(device.replace(R_e=500, I_s=1e-13), data, ["R_e", "I_s"], drive="ramp:0V:4V")
    assert fit.verdict == "good" and fit.values == pytest.approx({"R_e": 2e3, "I_s": 1e-14}, rel=0.02, abs=0)
