"""Traces judged by a free run, oscillators of any kind, and the instrument. All data is synthetic."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import expit

import devsim
from devsim.fitting.features.signal import cycle_crossings, without_glitches
from devsim.fitting.features.steady import SteadyCycles
from tests.fitting.synthetic import digitised, exact_trace, phase_times
from tests.fitting.test_response import GUESS, NOISE, STEP, TIME

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
SWITCH = {"R_off": 30e3, "R_on": 1.5e3, "V_th": 2.0, "V_hold": 0.7, "C_m": 2e-9, "R_s": 15e3}
BENCH = {"drive": 6, "parameters": {"R_s": 15e3}}
LAGGED = {"R_off": 8e3, "R_on": 400, "V_c": 2.5, "n": 25, "tau_heat": 2e-6, "tau_switch": 5e-6, "C_m": 2e-9}


def switch_trace(column="voltage (V)"):
    trace = exact_trace(SWITCH, 6, np.random.default_rng(0), cycles=10, jitter=0, noise=0.005)
    return trace[["time (s)", column]].copy()


def lagged_rates(state, current, d=LAGGED):
    v, heat, x = state
    return np.array([
        (current - v * ((1 - x) / d["R_off"] + x / d["R_on"])) / d["C_m"],
        ((v / d["V_c"]) ** 2 - heat) / d["tau_heat"],
        (expit(d["n"] * (heat - 1)) - x) / d["tau_switch"],
    ])  # fmt: skip


def lagged_voltage(time, current):
    """`current` is a function of the time."""
    rates = lambda t, y: lagged_rates(y, current(t))  # noqa: E731
    return solve_ivp(rates, (0, time[-1]), [0, 0, 0], t_eval=time, rtol=1e-7, atol=1e-10, max_step=1e-6).y[0]


def figures_of(time, voltage):
    rises = np.flatnonzero((voltage[:-1] < voltage.mean()) & (voltage[1:] >= voltage.mean()))
    return {"frequency": (len(rises) - 1) / np.ptp(time[rises]), "amplitude": np.ptp(voltage)}


@pytest.mark.long
def test_a_held_out_trace_that_is_slower_is_poor():
    trace = switch_trace()
    fit = devsim.fit("vo2_switch", trace, hold_out=trace * [1.15, 1], **BENCH)
    fitted, held = fit.files
    assert (fit.verdict, held["verdict"]) == ("good", "poor") and "frequency" in held["causes"][0]
    assert fit.error == fitted["error"] < 0.015 and held["error"] == pytest.approx(0.15, abs=0.005)
    truth = {"frequency": 1 / sum(phase_times(SWITCH, 6)), "amplitude": 1.3, "mean": 1.298}
    assert fitted["measured"] == pytest.approx(truth, rel=0.015)

    run = devsim.simulate(fit.profile, 6, 1e-3)
    assert [held["predicted"][n] for n in ("frequency", "amplitude")] == pytest.approx(
        [run.frequency, run.amplitude], rel=1e-5
    )
    drawn = fit.to_frame().query("source == 1")
    assert figures_of(drawn.x.to_numpy(), drawn.model.to_numpy())["frequency"] == pytest.approx(
        run.frequency, rel=2e-3
    )


def test_a_held_out_drive_at_which_the_model_rests():
    trace = switch_trace()
    held = devsim.fit("vo2_switch", trace, hold_out={"file": trace, "drive": 1}, **BENCH).files[1]
    assert (held["verdict"], held["error"], held["predicted"]["frequency"]) == ("poor", 1, 0)
    assert "does not oscillate" in held["causes"][0]


def test_an_offset_is_suspected():
    fit = devsim.fit("vo2_switch", switch_trace() - [0, 0.2], **BENCH)
    assert "offset in the voltage cannot be ruled out" in " ".join(fit.warnings)
    assert not devsim.fit("vo2_switch", switch_trace(), **BENCH).warnings


@pytest.mark.parametrize("offset", ["-0.2 V", "fit"])
def test_an_offset_is_stated_or_fitted(offset):
    trace = switch_trace() - [0, 0.2]
    fit = devsim.fit("vo2_switch", trace, hold_out=trace - [0, 0.3], offset=offset, **BENCH)
    assert fit.verdict == "good" and "offset" not in " ".join(fit.warnings)
    assert fit.values == pytest.approx({name: SWITCH[name] for name in fit.values}, rel=0.12, abs=0)
    assert fit.files[1]["verdict"] == "poor"  # nothing is fitted to it
    if offset == "fit":
        assert [file["figures"]["offset"] for file in fit.files] == pytest.approx([-0.2] * 2, abs=0.06)


@pytest.mark.parametrize("volts", [9, -5])
def test_a_glitch_is_left_out_and_named(volts):
    trace = switch_trace()
    trace.iloc[1500, 1] = volts
    fit = devsim.fit("vo2_switch", trace, **BENCH)
    assert fit.verdict == "good" and "outlier at 80.6" in fit.warnings[0]
    assert fit.values == pytest.approx({name: SWITCH[name] for name in fit.values}, rel=0.1, abs=0)


def test_spikes_of_one_sample_in_every_cycle_are_no_glitches():
    values = np.arange(1000) % 50 / 50 + np.random.default_rng(0).normal(0, 0.005, 1000)
    assert not without_glitches(values)[1].any()
    values[49::50] = 5
    assert not without_glitches(values)[1].any()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0.1, 0.9), st.floats(40, 300), st.floats(0, 0.02), st.floats(-3, 3), st.integers(0, 99))
def test_the_figures_of_any_triangle(rise, samples, noise, mean, seed):
    time = np.arange(int(10.3 * samples)) / samples
    values = mean + signal.sawtooth(2 * np.pi * time, rise) / 2
    values += np.random.default_rng(seed).normal(0, noise, len(time))
    found = SteadyCycles(time, values, np.ones(len(time), bool), cycle_crossings(time, values)[0])
    assert found.period == pytest.approx(1, abs=0.003) and found.mean == pytest.approx(mean, abs=0.01)
    assert abs(found.amplitude - 1) < min(0.03 + 3 * found.amplitude_error, 0.15)


def test_a_window_of_a_response_is_still_run_from_rest():
    spoilt = pd.DataFrame({"t": TIME, "v": np.where(TIME > 4e-3, 0.01, STEP)})
    fit = devsim.fit(GUESS, spoilt, drive="100pA", window="0.5ms:4ms")
    assert fit.verdict == "good" and fit.values == pytest.approx({"R": 500e6, "C": 2e-12}, rel=0.01, abs=0)


def test_a_response_through_a_slow_channel_with_an_offset():
    time, lag = np.maximum(TIME, 0), 3e-4
    voltage = 0.05 * (1 - (1e-3 * np.exp(-time / 1e-3) - lag * np.exp(-time / lag)) / (1e-3 - lag))
    data = pd.DataFrame({"t": TIME, "v": voltage + NOISE + 0.01})
    fit = devsim.fit(GUESS, data, drive="100pA", bandwidth=1 / (2 * np.pi * lag), offset="fit")
    assert fit.verdict == "good" and fit.values == pytest.approx({"R": 500e6, "C": 2e-12}, rel=0.01, abs=0)
    assert fit.files[0]["figures"]["offset"] == pytest.approx(0.01, rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "1ms"}, "FROM:TO"),
        ({"window": "2ms:1ms"}, "a start before the end"),
        ({"window": "1V:2V"}, "that is a voltage"),
        ({"window": "70:200"}, "holds 0 samples.*-1 ms to 6 ms"),
        ({"bandwidth": "0 Hz"}, "bandwidth"),
        ({"offset": "1 mA"}, "that is a current"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(devsim.DevsimError, match=message):
        devsim.fit(GUESS, pd.DataFrame({"t": TIME, "v": STEP}), drive="100pA", **options)


@pytest.mark.long
def test_each_file_gets_its_own_window(cli, tmp_path):
    switch_trace().to_csv(tmp_path / "a.csv", index=False)
    switch_trace().to_csv(tmp_path / "b.csv", index=False)
    flags = ["a.csv", "b.csv", "--drive", "6V", "--set", "R_s=15k", "--window", ":80us", "--window", "30us:"]
    files = json.loads(cli("fit", "vo2_switch", *flags, "--json")[1])["files"]
    assert [file["figures"]["cycles"] for file in files] == [4, 8]
    assert "--window: got 3 for 2 files" in cli("fit", "vo2_switch", *flags, "--window", ":1s")[2]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_lagged_switch_against_scipy(sign):
    time = np.linspace(2e-4, 3e-4, 20_000)
    run = devsim.simulate(devsim.load_profile("lagged_switch").replace(**LAGGED), f"{2 * sign}mA", 4e-4)
    expected = figures_of(time, lagged_voltage(time, lambda _: sign * 2e-3))
    assert {"frequency": run.frequency, "amplitude": run.amplitude} == pytest.approx(expected, rel=2e-3)


def test_the_lagged_switch_stops_oscillating_where_its_rest_turns_stable():
    def at_rest(heat):
        v, x = LAGGED["V_c"] * np.sqrt(heat), expit(LAGGED["n"] * (heat - 1))
        state, current = np.array([v, heat, x]), v * ((1 - x) / LAGGED["R_off"] + x / LAGGED["R_on"])
        slopes = np.array([lagged_rates(state + step, current) / 1e-7 for step in 1e-7 * np.eye(3)])
        return np.linalg.eigvals(slopes).real.max(), current

    edge = at_rest(brentq(lambda heat: at_rest(heat)[0], 0.97, 1.2))[1]
    device = devsim.load_profile("lagged_switch").replace(**LAGGED)
    regimes = [devsim.simulate(device, f"{edge * share}A", 5e-3).regime for share in (0.97, 1.03)]
    assert regimes[0] == "oscillating" != regimes[1]


@pytest.mark.long
def test_two_negative_pulses_from_a_start_that_does_not_oscillate_predict_a_third():
    rng, time, files = np.random.default_rng(0), np.linspace(0, 2.4e-4, 1500), []
    for level in (-1.2e-3, -2.8e-3, -2e-3):
        current = lambda t, level=level: level * np.interp(t, [1e-5, 3e-5, 2.1e-4, 2.2e-4], [0, 1, 1, 0])  # noqa: E731
        columns = {"I (A)": current(time), "V (V)": lagged_voltage(time, current)}
        files.append(
            pd.DataFrame({"t (s)": time} | {n: digitised(y, rng, 0.002, 12) for n, y in columns.items()})
        )
    start = devsim.load_profile("lagged_switch").replace(C_m="1 uF", V_c="50 V", n=4)
    assert devsim.simulate(start, "-2mA", 1).regime != "oscillating"
    fit = devsim.fit(start, files[:2], hold_out=files[2])
    assert "Its plateau of -1.2 mA is fitted" in fit.warnings[1] and "taken as the drive" in fit.warnings[0]
    assert [file["verdict"] for file in fit.files] == ["good"] * 3 and fit.files[2]["error"] < 0.03
    assert [fit[n].value for n in ("V_c", "R_on")] == pytest.approx([2.5, 400], rel=0.1)


@pytest.mark.long
@pytest.mark.parametrize("bandwidth", ["200 kHz", "fit"])
def test_a_switch_behind_a_slow_probe(bandwidth):
    trace = exact_trace(
        SWITCH, 6, np.random.default_rng(0), cycles=10, samples=20_000, jitter=0, noise=0
    ).iloc[:, :2]
    kept = np.exp(-2 * np.pi * 200e3 * trace.iloc[1, 0])
    seen = signal.lfilter([1 - kept], [1, -kept], trace["voltage (V)"])
    trace = trace.assign(**{"voltage (V)": digitised(seen, np.random.default_rng(0), 0.003)}).iloc[::8]
    fit = devsim.fit("ideal_switch", trace, bandwidth=bandwidth, **BENCH)
    assert np.ptp(seen[10_000:]) < 1.2  # of 1.3 V
    assert fit.verdict == "good" and fit.error < 0.02
    assert [fit["V_th"].value, fit["V_hold"].value] == pytest.approx([2, 0.7], rel=0.04)
    assert fit.files[0]["figures"].get("bandwidth", 200e3) == pytest.approx(200e3, rel=0.15)


@pytest.mark.long
def test_a_switch_from_its_current_alone():
    fit = devsim.fit("ideal_switch", switch_trace("current (A)"), **BENCH)
    assert fit.verdict == "good" and fit.error < 0.04
    assert [fit["V_th"].value / fit["R_on"].value, fit["V_hold"].value / fit["R_on"].value] == pytest.approx(
        [2 / 1500, 0.7 / 1500], rel=0.03
    )


def test_a_model_that_cannot_oscillate_is_refused():
    with pytest.raises(devsim.DevsimError, match="no values were found at which the model oscillates at 6 V"):
        devsim.fit("vteam", switch_trace(), max_steps=5, **BENCH)


def test_a_flat_current_beside_an_oscillating_voltage_is_the_drive_and_no_loop():
    rng, device = np.random.default_rng(0), SWITCH | {"R_s": 1e9}
    trace = exact_trace(device, 3e5, rng, cycles=8, samples=1500, jitter=0)
    trace["current (A)"] = rng.normal(3e-4, 1e-6, len(trace))
    fit = devsim.fit("ideal_switch", trace)
    assert (fit.verdict, fit.files[0]["kind"]) == ("good", "oscillation")
    assert fit["C_m"].value == pytest.approx(2e-9, rel=0.05, abs=0)


def test_the_lagged_switch_runs_in_a_circuit():
    parts = {
        "supply": {"voltage": "v_in", "between": ["top", "ground"]},
        "R": {"resistor": "10 kohm", "between": ["top", "a"]},
        "C": {"capacitor": "200 pF", "between": ["a", "ground"]},
        "X": {"device": "lagged_switch", "between": ["a", "ground"]},
    }
    wired = devsim.simulate({"circuit": {"input": {"v_in": "V"}, "parts": parts}}, "5V", "30us")
    benched = devsim.simulate(
        devsim.load_profile("lagged_switch").replace(R_s="10k", C_m="200p"), "5V", "30us"
    )
    assert wired.frequency == pytest.approx(benched.frequency, rel=1e-4) and benched.frequency > 1e6


@pytest.mark.long
def test_the_lagged_switch_trains(cli):
    devsim.load_profile("lagged_switch").replace(R_s="10k", C_m="200p").save("device.yaml")
    changes = ["profile=device.yaml", "tasks.count=1", "methods=[none]", "seeds=1", "network.hidden=[32]"]
    changes += ["training.epochs=3", "training.learning_rate=0.02"]
    code, out, err = cli("run", *(f"--set={change}" for change in changes), "--json")
    assert code == 0, err
    assert json.loads(out)["methods"]["none"]["final_accuracy"] > 0.8
