"""I-V loops, frequency against drive, resistance against temperature, and a synapse's pulses."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import wrightomega

import devsim
from tests.fitting.synthetic import DEVICE, iv_loop, phase_times
from tests.support import behind_electrodes

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
STATIC = {name: DEVICE[name] for name in ("R_off", "R_on", "V_th", "V_hold")}
THERMAL_UNITS = {"T_0": "K", "R_th": "K/W", "tau": "s", "E_a": "delta_K", "R_0": "ohm"}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.mark.parametrize(
    "options", [{}, {"limit": 1.5e-3}, {"limit": 1.5e-3, "measured": False}, {"noise": 0.05}, {"noise": 0}]
)
def test_a_loop_gives_the_four_values_and_a_bench_that_oscillates(rng, options):
    fit = devsim.fit("vo2_switch", iv_loop(DEVICE, rng, **options))
    assert fit.verdict == "good" and fit.values == pytest.approx(STATIC, rel=0.02)
    assert ("compliance" in " ".join(fit.warnings)) == ("limit" in options)
    assert fit.summary()["inherited"] == ["C_m", "R_s"]
    result = devsim.simulate(fit.profile.replace(R_s=fit.proposal["R_s"]), fit.proposal["drive"], 2e-4)
    assert result.frequency == pytest.approx(fit.proposal["frequency"], rel=1e-6)


def test_the_drive_that_is_proposed_behind_a_load_is_in_volts(rng):
    summary = devsim.fit("ideal_switch", iv_loop(DEVICE, rng)).summary()
    assert summary["proposal_units"] == {"R_s": "ohm", "C_m": "F"} and summary["proposal_drive_unit"] == "V"


def test_cycles_in_a_row_or_side_by_side_give_their_spread(rng):
    thresholds = 2 * (1 + 0.05 * rng.normal(size=12))
    loops = [iv_loop(DEVICE | {"V_th": value}, rng) * (-1) ** k for k, value in enumerate(thresholds)]
    for data in (pd.concat(loops), pd.concat(loops, axis=1)):
        fit = devsim.fit("vo2_switch", data)
        assert fit["V_th"].value == pytest.approx(thresholds.mean(), rel=0.005)
        assert fit.profile.spread["V_th"] == pytest.approx(
            thresholds.std(ddof=1) / thresholds.mean(), rel=0.1
        )


def test_a_current_sweep_snaps_back():
    current = np.concatenate([up := np.geomspace(1e-6, 2e-3, 300), up[::-1]])
    on = np.where(np.arange(600) < 300, current > 2 / 50e3, current > 3e-5)
    fit = devsim.fit("vo2_switch", pd.DataFrame({"I": current, "V": current * np.where(on, 1e3, 50e3)}))
    assert fit.values == pytest.approx(STATIC | {"V_hold": 0.03}, rel=0.03)
    assert fit.proposal is None and "oscillates at no load" in " ".join(fit.warnings)


def test_a_bent_off_branch_is_poor_unless_the_model_bends_too(rng):
    loop = iv_loop(DEVICE, rng, cold=0.15)
    fit = devsim.fit("vo2_switch", loop)
    assert fit.verdict == "poor" and "falls with bias" in fit.causes[0]
    assert fit["R_off"].value == pytest.approx(50e3, rel=0.02)
    assert fit.files[0]["figures"]["R_off_near_threshold"] == pytest.approx(
        50e3 / np.exp(0.15 * 1.92**2), rel=0.03
    )
    own = devsim.load_profile("vo2_switch").to_dict()
    own["model"]["equations"][0] = "i = where(closed == 1, v / R_on, v / R_off * exp((v / V_bend)^2))"
    own["model"]["parameters"]["V_bend"], own["parameters"]["V_bend"] = {"unit": "V", "above": 0}, 10
    fit = devsim.fit(own, loop)
    assert fit.verdict == "good" and fit.values == pytest.approx(STATIC | {"V_bend": 0.15**-0.5}, rel=0.02)


def test_what_a_sweep_does_not_show_is_not_claimed(rng):
    small = {"R_off": 5e6, "R_on": 1e5, "V_th": 0.3, "V_hold": 0.1}
    fit = devsim.fit("vo2_switch", iv_loop(small, rng, top=0.5)[:151])
    assert "V_hold" in fit.summary()["inherited"] and fit.profile.parameters["V_hold"] < 0.3
    assert fit.profile.provenance["parameters"]["R_s"] == "proposed"
    assert "R_on" in devsim.fit("vo2_switch", iv_loop(DEVICE, rng, limit=2e-4, measured=False)).undetermined
    assert devsim.fit("vo2_switch", iv_loop(DEVICE, rng), "V_th,R_off,R_on,V_hold,C_m").undetermined == [
        "C_m"
    ]
    with pytest.raises(devsim.DevsimError, match="never jumps"):
        devsim.fit("vo2_switch", iv_loop(DEVICE, rng, top=0.7))


def test_frequency_against_drive(rng):
    drives = np.linspace(2.8, 12.5, 25)
    measured = np.array([1 / sum(phase_times(DEVICE, drive)) for drive in drives]) * rng.normal(1, 0.003, 25)
    data = pd.DataFrame({"V (V)": [2.0, *drives], "f (kHz)": [0, *measured / 1e3]})
    known = {name: DEVICE[name] for name in ("R_s", "R_off", "R_on")}
    fit = devsim.fit("vo2_switch", data, parameters=known)
    assert fit.verdict == "good"
    assert fit.values == pytest.approx(
        {name: DEVICE[name] for name in ("V_th", "V_hold", "C_m")}, rel=0.03, abs=0
    )
    assert {"R_s", "C_m"} <= set(devsim.fit("vo2_switch", data).undetermined)
    assert devsim.fit("vo2_rc", data, parameters={"R_s": 15e3}).verdict == "poor"


def test_frequency_of_a_model_without_phases():
    currents = np.linspace(0.3e-3, 1e-3, 12)
    frequency = 1 / (15.5e3 * 1e-7 * np.log((currents * 15.5e3 - 1.5) / (currents * 15.5e3 - 3.0)))
    fit = devsim.fit("vo2_lif", pd.DataFrame({"I": currents, "f": frequency}), "C_m,V_th")
    assert fit.values == pytest.approx({"C_m": 1e-7, "V_th": 3.0}, rel=1e-4, abs=0)


def test_resistance_against_temperature(rng):
    truth = {"R_0": 0.2, "E_a": 4000.0, "R_m": 90.0, "w": 5.0, "T_c": 341.0, "beta": 0.4}
    kelvin = np.concatenate([up := np.linspace(306, 369, 80), up[::-1]])
    shift = np.repeat([1, -1], 80) * truth["w"] / 2 + truth["T_c"] - kelvin
    ohms = (
        truth["R_0"] * np.exp(truth["E_a"] / kelvin) * (1 + np.tanh(truth["beta"] * shift)) / 2 + truth["R_m"]
    )
    fit = devsim.fit(
        "vo2_thermal", pd.DataFrame({"T (°C)": kelvin - 273.15, "R (ohm)": ohms * rng.normal(1, 0.005, 160)})
    )
    assert fit.verdict == "good" and fit.undetermined == ["gamma"]  # which only a turn inside the loop shows
    assert {name: fit[name].value for name in truth} == pytest.approx(truth, rel=0.15)
    assert fit["T_c"].value == pytest.approx(341, abs=0.1) and fit["w"].value == pytest.approx(5, abs=0.1)
    with pytest.raises(devsim.DevsimError, match="has no unit"):
        devsim.fit("vo2_thermal", pd.DataFrame({"Temperature": kelvin, "R": ohms}))


@pytest.mark.parametrize("clamp", [0, 305])
def test_a_default_clamp_is_lifted_only_where_the_data_has_none(rng, clamp):
    kelvin = np.concatenate([up := np.linspace(285, 369, 80), up[::-1]])
    film = np.maximum(kelvin, clamp)
    ohms = 7 * np.exp(3544 / film) * (1 + np.tanh(0.33 * (np.repeat([3, -3], 80) + 338 - film))) / 2 + 60
    fit = devsim.fit(
        "vo2_thermal", pd.DataFrame({"T (K)": kelvin, "R (ohm)": ohms * rng.normal(1, 0.005, 160)})
    )
    assert fit["E_a"].value == pytest.approx(3544, rel=0.01) and fit.error < 0.007
    assert fit.profile.parameters["T_low"] == (clamp or 285)
    assert ("T_low is moved" in " ".join(fit.warnings)) == (not clamp)


def test_a_synapse_takes_currents_read_at_one_voltage_and_no_loop(rng):
    with pytest.raises(devsim.DevsimError, match="the voltage varies, from 0 to 3 V"):
        devsim.fit("reram_synapse", iv_loop(DEVICE, rng))
    rise = 1 - np.exp(-np.arange(60) / 20)
    current = 1e-6 * (1 + np.concatenate([rise, rise[-1] - rise]))
    for voltage in (np.full(120, 0.1), np.repeat([2.0, -1.5], 60)):
        fit = devsim.fit("reram_synapse", pd.DataFrame({"V (V)": voltage, "I (A)": current}))
        assert fit.files[0]["kind"] == "pulses" and fit.error < 0.02
    with pytest.raises(devsim.DevsimError, match="the voltage varies"):
        devsim.fit("reram_synapse", pd.DataFrame({"V (V)": np.repeat([6.0, 0.5], 60), "I (A)": current}))


@pytest.mark.parametrize("layout", ["two columns", "one column", "resistance", "normalised"])
def test_pulse_curves(rng, layout):
    def branch(a):
        return np.expm1(-np.arange(101) / a) / np.expm1(-100 / a)

    up, down = 2e-5 + 6e-5 * branch(35), 8e-5 - 6e-5 * branch(12)
    up, down = (curve + rng.normal(0, 3e-7, 101) for curve in (up, down))
    both = np.concatenate([up, down[1:], up[1:], down[1:]])
    data = {
        "two columns": {"pulse": np.arange(101), "LTD (uS)": down * 1e6, "LTP (uS)": up * 1e6},
        "one column": {"G (S)": both},
        "resistance": {"R (ohm)": 1 / both},
        "normalised": {"a": up * 3e4 - 1.5, "b": down * 3e4 - 1.5},
    }[layout]
    fit = devsim.fit("reram_synapse", pd.DataFrame(data))
    truth = {"A_P": 35, "A_D": 12} | ({} if layout == "normalised" else {"G_min": 2e-5, "G_max": 8e-5})
    assert fit.verdict == "good" and fit.values == pytest.approx(truth, rel=0.03, abs=0)
    assert fit.profile.parameters["N"] == 100


@pytest.mark.parametrize("linear", [True, False])
def test_a_loop_behind_a_known_resistance_gives_the_switch_itself(rng, linear):
    outside = {"R_off": 50.3e3, "R_on": 1.3e3, "V_th": 2 * 50.3 / 50, "V_hold": 0.8 * 1.3}
    fit = devsim.fit(behind_electrodes(linear), iv_loop(DEVICE | outside, rng), parameters={"R_e": 300})
    assert fit.verdict == "good" and fit.values == pytest.approx(STATIC, rel=0.02)


def test_resistance_against_temperature_through_an_unknown(rng):
    model = {
        "input": {"power": "W"},
        "parameters": {name: {"unit": unit, "above": 0} for name, unit in THERMAL_UNITS.items()},
        "states": {"T": {"unit": "K", "start": "T_0"}},
        "unknowns": {"x": {"unit": "1"}},
        "equations": ["dT/dt = (T_0 - T + R_th * power) / tau", "0 = x + log1p(x) - E_a / T_0"],
        "outputs": {"resistance": "R_0 * x", "ambient": "T_0"},
    }
    kelvin, values = np.linspace(200, 400, 60), {"T_0": 300, "R_th": 1e4, "tau": 1e-6, "E_a": 900, "R_0": 50}
    ohms = 100 * (wrightomega(1 + 600 / kelvin) - 1) * rng.normal(1, 1e-4, 60)
    fit = devsim.fit({"model": model, "parameters": values}, pd.DataFrame({"T (K)": kelvin, "R (ohm)": ohms}))
    assert fit.values == pytest.approx({"E_a": 600, "R_0": 100}, rel=0.02)
