import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import devsim
from tests.fitting.synthetic import DEVICE, digitised, exact_trace, phase_times, random_device, spice_trace

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
FREE = ["R_off", "R_on", "V_th", "V_hold", "C_m"]
LOAD = {"R_s": DEVICE["R_s"]}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def voltage_of(device=DEVICE, drive=6.0, seed=0, **options):
    return exact_trace(device, drive, np.random.default_rng(seed), **options).iloc[:, :2]


def assert_near(fit, device, rel, names=FREE):
    assert {name: fit[name].value for name in names} == pytest.approx(
        {name: device[name] for name in names}, rel=rel, abs=0
    )


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("ngspice"), reason="ngspice is not installed")
def test_twenty_ngspice_devices_from_profiles_a_hundred_times_off(rng, tmp_path):
    recovered = 0
    for _ in range(20):
        device, drive = random_device(rng)
        start = {name: device[name] * 100 ** rng.uniform(-1, 1) for name in FREE}
        start |= {
            "V_hold": min(start["V_hold"], start["V_th"] / 2),
            "R_on": min(start["R_on"], start["R_off"] / 2),
        }
        trace = spice_trace(device, drive, rng, tmp_path)
        fit = devsim.fit(
            devsim.load_profile("vo2_switch").replace(**start),
            trace,
            drive=drive,
            parameters={"R_s": device["R_s"]},
        )
        limits = {"V_th": 0.03, "V_hold": 0.03, "C_m": 0.1, "R_on": 0.1}
        recovered += fit.verdict == "good" and all(
            abs(fit[n].value / device[n] - 1) < x for n, x in limits.items()
        )
    assert recovered >= 19


@pytest.mark.long
def test_the_intervals_hold_the_truth_95_times_in_100(rng):
    profile, held = devsim.load_profile("vo2_switch"), []
    for seed in range(200):
        device, drive = random_device(rng)
        trace = voltage_of(device, drive, seed, cycles=10, samples=1500)
        fit = devsim.fit(profile, trace, FREE, drive=drive, parameters={"R_s": device["R_s"]})
        held.append([fit[name].low <= device[name] <= fit[name].high for name in FREE])
    assert all(0.9 <= share <= 0.99 for share in np.mean(held, 0)), np.mean(held, 0)


def test_a_noiseless_trace_is_matched_exactly_and_no_interval_is_zero():
    fit = devsim.fit("vo2_switch", voltage_of(jitter=0, noise=0), drive=6, parameters=LOAD)
    assert_near(fit, DEVICE, 1e-5)
    assert (fit.verdict, fit.undetermined) == ("good", [])
    assert all(found.low < found.value < found.high for found in fit.parameters.values())
    assert devsim.simulate(fit.profile, 6, 2e-4).frequency == pytest.approx(
        1 / sum(phase_times(DEVICE, 6)), rel=1e-4
    )


def test_a_voltage_alone_leaves_every_r_and_c_open_and_a_current_settles_them(rng):
    trace = exact_trace(DEVICE, 6, rng)
    fit = devsim.fit("vo2_switch", trace.iloc[:, :2], drive=6)
    assert sorted(fit.undetermined) == ["C_m", "R_off", "R_on", "R_s"]
    assert "one known resistor" in " ".join(fit.warnings)
    assert fit["C_m"].value * fit["R_s"].value == pytest.approx(DEVICE["C_m"] * DEVICE["R_s"], rel=0.05)
    assert_near(fit, DEVICE, 0.02, ["V_th", "V_hold"])
    fit = devsim.fit("vo2_switch", trace, drive=6)
    assert (fit.verdict, fit.undetermined) == ("good", [])
    assert_near(fit, DEVICE, 0.08, [*FREE, "R_s"])


@pytest.mark.parametrize("profile", ["vo2_switch", "vo2_rc"])
@pytest.mark.parametrize("shape", ["sine", "noisy sine", "square", "noise", "wander", "flat"])
def test_what_is_no_oscillator_is_poor_or_refused(rng, profile, shape):
    time = np.linspace(0, 1e-3, 3000)
    wave, noise = np.sin(2e4 * np.pi * time), rng.normal(size=3000)
    voltage = {
        "sine": wave, "noisy sine": wave + 0.1 * noise, "square": np.sign(wave) + 0.02 * noise, "noise": noise,
        "wander": np.convolve(noise, np.hanning(40) / 8, "same"), "flat": 0 * wave,
    }[shape]  # fmt: skip
    try:
        fit = devsim.fit(profile, pd.DataFrame({"t": time, "v": 1 + 0.4 * voltage}), drive=5, parameters=LOAD)
    except devsim.DevsimError as error:
        assert shape in ("noise", "flat") and "Check which column" in str(error)
    else:
        assert fit.verdict == "poor" and fit.causes
        assert devsim.load_profile(fit.profile.to_dict()).provenance["verdict"] == "poor"


def test_clipped_samples_are_left_out_and_reported():
    trace = voltage_of()
    trace["voltage (V)"] = trace["voltage (V)"].clip(upper=1.85)
    fit = devsim.fit("vo2_switch", trace, drive=6, parameters=LOAD)
    assert "clipped" in " ".join(fit.warnings)
    assert_near(fit, DEVICE, 0.02, ["V_th", "V_hold"])


def test_an_undersampled_discharge_leaves_the_on_resistance_open():
    device = DEVICE | {"R_on": 10.0}
    fit = devsim.fit("vo2_switch", voltage_of(device, cycles=30), drive=6, parameters=LOAD)
    assert "undersampled" in " ".join(fit.warnings) and "R_on" in fit.undetermined and fit.verdict == "good"
    assert fit["R_on"].low < 10 < fit["R_on"].high
    assert_near(fit, device, 0.03, ["V_th", "V_hold", "C_m"])
    reset = devsim.fit(
        "vo2_rc", voltage_of(device, cycles=30), "R_d,C_m,V_th,V_reset", drive=6, parameters=LOAD
    )
    assert [reset[name].value for name in ("V_th", "V_reset", "C_m")] == pytest.approx(
        [2, 0.8, 1e-9], rel=0.03, abs=0
    )


def test_files_with_their_own_benches_and_one_held_out():
    benches = [({"R_s": 15e3}, 6), ({"R_s": 40e3, "G_probe": 1e-6, "C_probe": 3e-10}, 12), ({"R_s": 25e3}, 7)]
    data = [
        {"file": voltage_of(DEVICE | bench, drive, seed=drive), "drive": drive, "parameters": bench}
        for bench, drive in benches
    ]
    fit = devsim.fit("vo2_switch", data[:2], hold_out=data[2])
    assert_near(fit, DEVICE, 0.06)
    assert [file["verdict"] for file in fit.files] == ["good"] * 3
    assert fit.profile.parameters["R_s"] == 15e3 and fit.profile.parameters["C_probe"] == 0
    other = data[2] | {"file": voltage_of(DEVICE | {"R_s": 25e3, "C_m": 1.3e-9}, 7)}
    fit = devsim.fit("vo2_switch", data[:2], hold_out=other)
    assert (fit.verdict, fit.files[2]["verdict"]) == ("good", "poor") and "predicted poorly" in " ".join(
        fit.warnings
    )


def test_a_trace_across_the_load_a_recorded_drive_and_a_negative_one(rng):
    trace = voltage_of()
    across = trace.assign(**{"voltage (V)": 6 - trace["voltage (V)"]})
    wrong = devsim.fit("vo2_switch", across, drive=6, parameters=LOAD)
    assert wrong.verdict == "poor" and "load_voltage" in " ".join(wrong.causes)
    for data, options in (
        (across, {"drive": 6, "columns": "load_voltage=voltage"}),
        (trace.assign(**{"V_in (V)": rng.normal(6, 0.02, len(trace))}), {}),
        (trace * [1, -1], {"drive": -6}),
    ):
        assert_near(devsim.fit("vo2_switch", data, parameters=LOAD, **options), DEVICE, 0.03, FREE[1:])
    with pytest.raises(devsim.DevsimError, match="'voltage .V.', 'CH2' could each be the voltage.*--columns"):
        devsim.fit("vo2_switch", trace.assign(CH2=1.0), drive=6)


@pytest.mark.long
def test_a_long_capture_is_cut_and_not_thinned():
    fit = devsim.fit("vo2_switch", voltage_of(cycles=400, samples=120_000), drive=6, parameters=LOAD)
    assert "The capture is long" in " ".join(fit.warnings)
    assert_near(fit, DEVICE, 0.02, FREE[1:])
    assert fit.files[0]["figures"]["threshold_jitter"] == pytest.approx(0.01, rel=0.25)


def test_a_smooth_oscillator_of_two_states(rng):
    """FitzHugh and Nagumo's circuit, which has no events at all."""
    model = {
        "input": {"i_in": "A"},
        "parameters": {
            n: {"unit": u, "above": 0} for n, u in {"C": "F", "L": "H", "G": "S", "V_0": "V"}.items()
        },
        "states": {"v": {"unit": "V"}, "i": {"unit": "A"}},
        "equations": ["dv/dt = (i_in - i + G * v * (1 - (v / V_0)^2)) / C", "di/dt = v / L"],
        "outputs": {"voltage": "v"},
    }
    time = np.linspace(3e-4, 5e-4, 3000)
    rate = lambda _, y: [(1e-3 - y[1] + 2e-3 * y[0] * (1 - y[0] ** 2)) / 1e-9, y[0] / 1e-3]  # noqa: E731
    voltage = solve_ivp(rate, (0, time[-1]), [0, 0], t_eval=time, rtol=1e-8, atol=1e-12, max_step=1e-6).y[0]
    profile = {"model": model, "parameters": {"C": 2e-9, "L": 7e-4, "G": 2e-3, "V_0": 1.5}}
    fit = devsim.fit(profile, pd.DataFrame({"t": time, "v": digitised(voltage, rng)}), "C,L,V_0", drive=1e-3)
    assert fit.verdict == "good" and fit.values == pytest.approx(
        {"C": 1e-9, "L": 1e-3, "V_0": 1}, rel=0.03, abs=0
    )
