"""Devices and circuits, fitted to synthetic data from closed forms and SciPy."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

import devsim
from tests.circuits.parts import SWITCH, circuit, pair
from tests.fitting.synthetic import DEVICE, exact_trace, iv_loop, phase_times

pytestmark = pytest.mark.filterwarnings("ignore::devsim.errors.DevsimWarning")
FILM = {
    "model": {
        "terminals": {"voltage": "v", "current": "i"},
        "parameters": {
            "R_0": {"unit": "ohm"},
            "E_a": {"unit": "delta_K", "above": 0},
            "C_th": {"unit": "J/K", "default": 1e-12},
            "S_th": {"unit": "W/K", "default": 1e-6},
            "bath": {"unit": "K", "default": 300, "role": "ambient"},
        },
        "states": {"T": {"unit": "K", "start": "bath"}},
        "equations": ["i = v / R_0 * exp(-E_a / T)", "dT/dt = (v * i - S_th * (T - bath)) / C_th"],
    },
    "parameters": {"R_0": 3, "E_a": 2000},
}


def assert_recovers(fit, truth, names, rel=0.05):
    assert fit.values == pytest.approx({name: truth[name] for name in names.split()}, rel=rel, abs=0)


def test_a_device_fits_from_the_command_line_and_its_profile_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    devsim.load_profile(SWITCH).save("switch.yaml")
    exact_trace(DEVICE, 6, np.random.default_rng(0)).iloc[:, :2].to_csv("trace.csv", index=False)
    bench = ("--drive", "6V", "--set", "R_s=15k", "--set", "C_m=1n")
    code, out, err = cli("fit", "switch.yaml", "trace.csv", *bench, "--out", "fit", "--json")
    assert code == 0 and json.loads(out)["verdict"] == "good", err
    run = devsim.simulate("fit/profile.yaml", "6 V", "300 us")
    assert run.frequency == pytest.approx(1 / sum(phase_times(DEVICE, 6)), rel=0.02)
    assert "<img" in (tmp_path / "fit/report.html").read_text("utf-8")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("free", [None, "R_off,R_on,V_th,V_hold,C_m"])
def test_a_capacitor_that_the_profile_lacks_is_found(sign, free):
    truth = DEVICE | {"C_m": 3e-8}
    trace = exact_trace(truth, 6, np.random.default_rng(1)).iloc[:, :2] * [1, sign]
    fit = devsim.fit(SWITCH, trace, free, drive=f"{6 * sign} V", parameters={"R_s": "15k"})
    whole = devsim.fit("vo2_switch", trace, drive=f"{6 * sign} V", parameters={"R_s": "15k"})
    assert_recovers(fit, whole.values, "R_off R_on V_th V_hold C_m", rel=1e-3)
    assert fit["C_m"].value == pytest.approx(3e-8, rel=0.05, abs=0)


@pytest.mark.parametrize("recorded", [False, True])
def test_a_current_drive_chooses_a_current_source(recorded):
    truth = DEVICE | {"R_s": 1e12}
    trace = exact_trace(truth, 2e-4 * 1e12, np.random.default_rng(2)).iloc[:, :2]
    trace = trace.assign(**{"i_in (uA)": 200.0}) if recorded else trace
    loaded = devsim.load_profile(SWITCH).replace(R_s="1k")
    fit = devsim.fit(loaded, trace, drive=None if recorded else "200 uA", parameters={"C_m": "1n"})
    assert_recovers(fit, truth, "R_off R_on V_th V_hold", rel=0.1)


def test_each_file_has_its_own_bench():
    rng, other = np.random.default_rng(3), DEVICE | {"R_s": 22e3, "C_probe": 5e-10}
    files = [
        iv_loop(DEVICE, rng),
        {"file": exact_trace(DEVICE, 6, rng), "drive": "6 V", "parameters": {"R_s": "15k"}},
        {"file": exact_trace(other, 8, rng), "drive": "8 V", "parameters": {"R_s": "22k", "C_probe": "500p"}},
    ]
    assert_recovers(devsim.fit(SWITCH, files), DEVICE, "R_off R_on V_th V_hold C_m")


def test_a_loop_fits_a_bare_device_and_the_proposed_bench_oscillates():
    fit = devsim.fit(SWITCH, iv_loop(DEVICE, np.random.default_rng(4)))
    assert_recovers(fit, DEVICE, "R_off R_on V_th V_hold", rel=0.02)
    assert fit.profile.parameters.keys() == fit.values.keys()
    bench = {name: fit.proposal[name] for name in fit.summary()["proposal_units"]}
    period = sum(phase_times(fit.values | bench, fit.proposal["drive"]))
    assert fit.proposal["frequency"] == pytest.approx(1 / period)


def test_a_film_fits_its_resistance_against_temperature():
    kelvin = np.linspace(280, 380, 60)
    ohms = 0.5 * np.exp(3000 / kelvin + np.random.default_rng(5).normal(0, 0.003, 60))
    fit = devsim.fit(FILM, pd.DataFrame({"T (K)": kelvin, "R (ohm)": ohms}))
    assert_recovers(fit, {"R_0": 0.5, "E_a": 3000}, "R_0 E_a")


def coupled(time, coupling, second_threshold, drive=5.0):
    """The pair of `parts.pair`, by SciPy."""
    inverse = np.linalg.inv(np.eye(2) * (3e-10 + 2 * coupling) - coupling)
    on, v, now, found = np.zeros(2, bool), np.array([0, 0.5]), 0.0, []
    while now < time[-1]:
        ends, resistances = np.where(on, 1, [1.99, second_threshold]), np.where(on, 990, 100.2e3)
        events = [lambda _, v, k=k, ends=ends: v[k] - ends[k] for k in range(2)]
        for event, closed in zip(events, on, strict=True):
            event.terminal, event.direction = True, -1 if closed else 1
        piece = solve_ivp(
            lambda _, v, r=resistances: inverse @ ((drive - v) / 47e3 - v / r),
            (now, time[-1]),
            v,
            events=events,
            dense_output=True,
            rtol=1e-8,
            atol=1e-10,
        )
        if (inside := time[(time >= now) & (time < piece.t[-1])]).size:
            found.append(piece.sol(inside))
        now, v, on = piece.t[-1], piece.y[:, -1], on ^ [len(times) > 0 for times in piece.t_events]
    return np.hstack([*found, v[:, None]])


@pytest.mark.long
@pytest.mark.parametrize(
    ("columns", "near"),
    [(["v(a)", "v(b)"], True), (["v(a)", "v(b)"], False), (["v(a)"], False), (["v(b)"], False)],
)
def test_a_circuit_gives_its_coupling_and_its_second_threshold(columns, near):
    time = np.linspace(0, 400e-6, 8001)
    voltages = coupled(time, 1e-10, 2.05) + np.random.default_rng(6).normal(0, 0.005, (2, len(time)))
    trace = pd.DataFrame({"time (s)": time, "v(a)": voltages[0], "v(b)": voltages[1]})[4000:]
    start = pair("C_c a b 115p").replace(**{"X2.V_th": 2.03}) if near else pair("C_c a b 70p")
    fit = devsim.fit(start, trace[["time (s)", *columns]], "C_c,X2.V_th", drive="5 V")
    if not near and fit.verdict == "poor":  # locking makes false optima, which must not pass as good
        assert fit.values != pytest.approx({"C_c": 1e-10, "X2.V_th": 2.05}, rel=0.01, abs=0)
        return
    assert_recovers(fit, {"C_c": 1e-10, "X2.V_th": 2.05}, "C_c X2.V_th", rel=0.01)
    assert devsim.load_profile(fit.profile.to_dict()).parameters["C_c"] == fit["C_c"].value


def test_a_circuit_with_its_own_supply_needs_no_drive():
    cell = circuit("V top 0 6; R top a 15k; C a 0 300p; X a 0 switch")
    trace = exact_trace(DEVICE, 6, np.random.default_rng(7)).iloc[:, :2]
    fit = devsim.fit(cell, trace, parameters={"R": "15k"})
    truth = {f"X.{name}": value for name, value in DEVICE.items()} | {"C": 1e-9}
    assert_recovers(fit, truth, "C X.R_off X.R_on X.V_th X.V_hold", rel=0.1)


@pytest.mark.parametrize("memory", [0, 0.9])
@pytest.mark.parametrize("seed", range(3))
def test_noise_on_a_settled_step_is_no_oscillation(seed, memory):
    time, white = np.linspace(0, 200e-6, 2000), np.random.default_rng(seed).normal(0, 0.005, 2000)
    voltage = 0.75 * -np.expm1(-time / 7.5e-6) + lfilter([np.sqrt(1 - memory**2)], [1, -memory], white)
    trace = pd.DataFrame({"time (s)": time, "voltage (V)": voltage})
    fit = devsim.fit(SWITCH, trace, "R_off,C_m", drive="1 V", parameters={"R_s": "10k"})
    assert fit.files[0]["kind"] == "response"
    assert_recovers(fit, {"R_off": 30e3, "C_m": 1e-9}, "R_off C_m")
