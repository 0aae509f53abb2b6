"""I-V curves, against closed forms and SciPy."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import devsim
from devsim.analysis.load_line import load_line
from devsim.analysis.source_meter import SourceMeter
from devsim.errors import DevsimError, DevsimWarning
from devsim.solver.solve import solver_of
from tests.circuits.parts import DIODE, SWITCH, pair

R_OFF, R_ON, V_TH, V_HOLD = SWITCH["parameters"].values()
quiet = pytest.mark.filterwarnings("ignore::devsim.errors.DevsimWarning")


def close(found, expected, rtol=1e-9):
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-20)


def marks(curve):
    return [curve.attrs["threshold"], curve.attrs["hold"]]


def device(equations, parameters, **keys):
    declared = {name: {"unit": unit, "default": value} for name, (value, unit) in parameters.items()}
    terminals = {"voltage": "v", "current": "i"}
    return {"model": {"terminals": terminals, "parameters": declared, "equations": equations, **keys}}


def thermistor(instant=False):
    """R = R_0 exp(B / T). Its folds lie where T^2 = B (T - T_0)."""
    parameters = {"R_0": (1, "ohm"), "B": (3000, "delta_K"), "T_0": (300, "K"), "S": (1e-5, "W/K")}
    heating, temperature = "v * i - S * (T - T_0)", {"T": {"unit": "K", "start": "T_0"}}
    current = "i = v / (R_0 * exp(B / T))"
    if instant:
        return device([current, f"0 = {heating}"], parameters, unknowns=temperature)
    return device(
        [current, f"dT/dt = ({heating}) / C"], parameters | {"C": (1e-12, "J/K")}, states=temperature
    )


def thermistor_at(temperature):
    power, resistance = 1e-5 * (temperature - 300), np.exp(3000 / temperature)
    return np.sqrt(power * resistance), np.sqrt(power / resistance)


FOLDS = thermistor_at(np.sort(np.roots([1, -3000, 3000 * 300])))[0]


@pytest.mark.parametrize("seed", range(6))
def test_a_switch_remembers_its_state_through_any_voltages(seed):
    rng = np.random.default_rng(seed)
    voltages, compliance = rng.uniform(-3, 3, 700), [None, 1.5e-3][seed % 2]
    closed, last, currents = False, 0, []
    for v in voltages:
        closed = abs(v) >= V_TH or (closed and abs(v) > V_HOLD and v * last > 0)
        currents.append(v / (R_ON if closed else R_OFF))
        last = v
    currents, limit = np.array(currents), compliance or np.inf
    curve = devsim.iv(SWITCH, voltage=voltages, compliance=compliance)
    close(curve.current, np.clip(currents, -limit, limit))
    close(curve.voltage, np.where(abs(currents) > limit, np.sign(voltages) * limit * R_ON, voltages))
    assert list(curve.limited) == list(abs(currents) > limit) and list(curve.source) == list(voltages)
    close(marks(curve), [V_TH, V_HOLD], 1e-6)


def test_the_marks_are_refined_beyond_the_grid_and_only_those_that_the_sweep_meets():
    assert marks(devsim.iv(SWITCH, range="0V:4V:3")) == [pytest.approx(V_TH), None]
    assert marks(devsim.iv(SWITCH, range="0V:1.9V:50", loop=True)) == [None, None]
    close(marks(devsim.iv(SWITCH, range="0V:-4V:2", loop=True)), [-V_TH, -V_HOLD], 1e-6)
    assert marks(devsim.iv(SWITCH, voltage=[3.0])) == [None, None]


@quiet
@pytest.mark.parametrize("seed", range(8))
def test_the_marks_of_any_switch_are_found_in_every_mode(seed):
    rng = np.random.default_rng(seed)
    r_on, hold = 10 ** rng.uniform(1, 4), rng.integers(1, 10) / 10  # round values fall on the search's grid
    r_off, threshold = r_on * 10 ** rng.uniform(0.1, 5), hold + rng.integers(1, 10) / 10
    switch = devsim.load_profile(SWITCH).replace(R_on=r_on, R_off=r_off, V_th=threshold, V_hold=hold)
    most = 2 * max(hold / r_on, threshold / r_off)
    for sweep in ({"voltage": [0, 2], "compliance": most}, {"voltage": [-2, 2]}, {"current": [0, most]}):
        close(marks(devsim.iv(switch, loop=True, **sweep)), [threshold, hold], 1e-5)


def mean_of_oscillation(current):
    """Between the two levels, v relaxes towards current * R in the time R * C."""
    legs = ((R_OFF, V_HOLD, V_TH), (R_ON, V_TH, V_HOLD))
    times = [r * np.log((current * r - start) / (current * r - end)) for r, start, end in legs]
    areas = [current * r * t - r * (end - start) for t, (r, start, end) in zip(times, legs, strict=True)]
    return sum(areas) / sum(times)


def test_a_switch_between_its_branches_gives_the_mean_of_its_oscillation_and_says_so():
    with pytest.warns(DevsimWarning, match="no steady state at 8 of the values, from 25 uA to 1 mA"):
        curve = devsim.iv(SWITCH, current=[0, 1e-5, 2.5e-5, 1e-4, 5e-4, 1e-3, 2e-3], loop=True)
    assert list(curve.oscillating[:7]) == [0, 0, 1, 1, 1, 1, 0]
    gap = curve[curve.oscillating == 1]
    close(gap.voltage, mean_of_oscillation(gap.current), 1e-3)
    close(curve.voltage[[1, 6, 11]], [1e-5 * R_OFF, 2e-3 * R_ON, 1e-5 * R_OFF])
    close(marks(curve), [V_TH, V_HOLD], 1e-5)
    assert gap.closed.isna().all()


def test_a_compliance_below_the_holding_current_makes_a_switch_oscillate():
    with pytest.warns(DevsimWarning, match="no steady state"):
        curve = devsim.iv(SWITCH, voltage=[1, 3, 1.5, -3], compliance="0.3 mA")
    mean = mean_of_oscillation(3e-4)
    close(curve.voltage, [1, mean, 1.5, -mean], 1e-3)
    close(curve.current, [1 / R_OFF, 3e-4, 1.5 / R_OFF, -3e-4])
    assert list(curve.limited) == [0, 1, 0, 1] and marks(curve) == [pytest.approx(V_TH), None]


def test_where_the_branches_overlap_in_current_the_hold_is_on_the_way_back():
    overlapping = {"R_off": 10e3, "R_on": 8e3}
    assert marks(devsim.iv(SWITCH, range="0A:1mA:11", parameters=overlapping)) == [pytest.approx(V_TH), None]
    close(
        marks(devsim.iv(SWITCH, range="0A:1mA:11", loop=True, parameters=overlapping)), [V_TH, V_HOLD], 1e-5
    )


def test_a_device_with_its_own_capacitance_oscillates_in_time():
    model = SWITCH["model"] | {
        "parameters": SWITCH["model"]["parameters"]
        | {"C": {"unit": "F", "default": 1e-9}, "R_e": {"unit": "ohm", "default": 100}},
        "states": {"closed": {"values": [0, 1]}, "w": {"unit": "V"}},
        "equations": ["i = (v - w) / R_e", "dw/dt = (i - w / where(closed == 1, R_on, R_off)) / C"],
        "events": json.loads(json.dumps(SWITCH["model"]["events"]).replace("abs(v)", "abs(w)")),
    }
    meter = SourceMeter((profile := devsim.load_profile(SWITCH | {"model": model})).model, "current")
    readings = meter.settle(profile.parameters, np.array([1e-5, 2e-4, 2e-3]))
    assert list(readings.oscillating) == [False, True, False]
    inner = [1e-5 * R_OFF, mean_of_oscillation(2e-4), 2e-3 * R_ON]
    close(readings.voltage, inner + 100 * readings.source, 1e-3)


@pytest.mark.parametrize("instant", [False, True], ids=["state", "unknown"])
def test_a_current_traces_the_negative_resistance(instant):
    voltage, current = thermistor_at(temperatures := np.geomspace(300.01, 4000, 60))
    curve = devsim.iv(thermistor(instant), current=np.append(current, -current))
    close(curve.voltage, np.append(voltage, -voltage), 1e-6)
    close(curve["T"][:60], temperatures, 1e-6)
    close(marks(curve), FOLDS, 1e-6)


@pytest.mark.parametrize("instant", [False, True], ids=["state", "unknown"])
def test_a_voltage_jumps_at_the_folds(instant):
    curve = devsim.iv(thermistor(instant), range="0V:2V:21", loop=True)
    hot = (curve.source.cummax() > FOLDS[0]) & (curve.source > FOLDS[1])
    for v, i, is_hot in zip(curve.voltage[1:-1], curve.current[1:-1], hot[1:-1], strict=True):
        bracket = (2662, 1e7) if is_hot else (300, 338)
        close(i, thermistor_at(brentq(lambda t, v=v: thermistor_at(t)[0] - v, *bracket))[1], 1e-6)
    close(marks(curve), FOLDS, 1e-5)
    limited = devsim.iv(thermistor(instant), voltage=[-2, 0.1], compliance=thermistor_at(500)[1])
    close(limited.voltage, [-thermistor_at(500)[0], 0.1], 1e-6)


def test_the_niobium_oxide_film_meets_its_reference():
    """The figures come from its heat balance and from ngspice, which agree to 1e-7 in voltage."""
    curve = devsim.iv("nbo2_poole_frenkel", current=[1e-5, 5e-5, 2.5e-4, 7e-4])
    close(curve.voltage, [0.7952427, 1.112263, 1.096698, 1.068075], 1e-6)
    for swept in (curve, devsim.iv("nbo2_poole_frenkel", range="0V:1.2V:7", loop=True, compliance="1 mA")):
        close(marks(swept), [1.144584, 1.05963], 1e-6)
        close(
            [point["current"] for point in swept.attrs["switching_points"]], [9.548895e-5, 5.316777e-4], 2e-3
        )


def test_a_steep_curve_is_no_jump_and_compliance_holds_in_either_mode():
    curve = devsim.iv(DIODE, range="-1V:5V:61", compliance="1 mA")
    close(curve.current, np.minimum(1e-9 * np.expm1(curve.source / 0.05), 1e-3))
    close(curve.voltage, np.minimum(curve.source, 0.05 * np.log1p(1e6)))
    assert marks(curve) == [None, None]
    curve = devsim.iv(DIODE, current=[1e-12, 1e-6, 1, -1e-6, 0], compliance="0.8 V")
    close(curve.voltage, [0.05 * np.log1p(1e-3), 0.05 * np.log1p(1e3), 0.8, -0.8, 0])
    close(curve.current, 1e-9 * np.expm1(curve.voltage / 0.05))
    assert list(curve.limited) == [0, 0, 1, 1, 0] and marks(curve) == [None, None]
    with pytest.raises(DevsimError, match="at -1 uA, no voltage .* Give a compliance"):
        devsim.iv(DIODE, current=[1e-6, -1e-6])


def test_a_kink_is_no_jump():
    kinked = device(["i = max(v - V_0, 0) / R"], {"V_0": (0.613, "V"), "R": (10, "ohm")})
    assert marks(devsim.iv(kinked, range="0V:1V:11", loop=True)) == [None, None]


def test_a_memristor_follows_the_time():
    """The figures come from LSODA and ngspice."""
    time = np.linspace(0, 0.01, 1001)
    curve = devsim.iv("yakopcic", voltage=0.45 * np.sin(2 * np.pi * 100 * time), time=time)
    expected = [1.300199e-4, 4.939103e-4, 2.736294e-3, 2.174614e-3, -1.887474e-3, -9.084622e-4, -2.16219e-4]
    close(curve.current[[50, 100, 200, 400, 600, 700, 900]], expected, 1e-4)
    assert marks(curve) == [None, None] and not curve.attrs["warnings"]


def test_a_fast_sweep_lags_and_a_slow_one_is_the_settled_curve():
    fast = devsim.iv(thermistor(), range="0A:1mA:41", time="200 ns")

    def heating(t, y):
        return ((5e3 * t) ** 2 * np.exp(3000 / y) - 1e-5 * (y - 300)) / 1e-12

    truth = solve_ivp(heating, (0, 2e-7), [300], t_eval=fast.time, rtol=1e-11, method="LSODA").y[0]
    close(fast.voltage, fast.current * np.exp(3000 / truth), 1e-6)
    assert marks(fast) == [None, None]
    close(devsim.iv(thermistor(), range="0A:1mA:41", time="1 s").attrs["threshold"], FOLDS[0], 1e-6)


def test_a_memristor_without_time_is_said_to_depend_on_the_dwell():
    with pytest.warns(DevsimWarning, match="depends on the dwell"):
        curve = devsim.iv("vteam", voltage=[0.4, 0.501, 0.4, -0.6, 0.4])
    close(curve.voltage / curve.current, [100, 2500, 2500, 100, 100])
    close(marks(curve), [-0.53, 0.5], 1e-4)


@quiet
def test_a_current_sets_a_memristor_that_was_reset_until_it_is_open():
    curve = devsim.iv("yakopcic", range="-1mA:1mA:201", compliance="0.45 V")
    close(curve.voltage[[0, 100, 101]], [-0.45, 0, 0.16], 1e-4)


@pytest.mark.parametrize(
    "bench", [{"R_s": 47e3}, {"R_s": 47e3, "R_sense": 500, "G_probe": 1e-5}, {"G_probe": 1e-5}]
)
def test_the_bench_leaves_the_curve_alone_and_the_device_rests_on_its_load_line(bench):
    profile = devsim.load_profile(DIODE).replace(C_m=1e-9, **bench)
    close(devsim.iv(profile, range="0V:0.5V:6").current, 1e-9 * np.expm1(np.arange(6) * 2.0))
    line = load_line(profile)
    drive = 2.0 if line.unit == "V" else 1e-4
    current = devsim.simulate(profile, drive, 0.01).traces["current"][-1]
    close(line.drive_through(0.05 * np.log1p(current / 1e-9), current), drive, 1e-7)


def test_a_whole_model_gives_the_curve_of_its_device():
    curve = devsim.iv("vo2_switch", range="0V:2V:9", loop=True, drive="5 V")
    close(curve.current, curve.voltage / np.where((curve.index > 4) & (curve.index < 15), 2.8e3, 13.5e3))
    close(marks(curve), [1.2, 0.4], 1e-6)
    assert curve.attrs["load_line"] == pytest.approx(
        {"unit": "V", "per_volt": 1, "per_ampere": 40e3, "drive": 5}
    )
    # At rest on its bench, the film is on its curve.
    traces = devsim.simulate("vo2_thermal", "6 V", "1 ms").traces
    close(devsim.iv("vo2_thermal", voltage=traces["voltage"][-1:]).current, traces["current"][-1:], 1e-5)


def test_new_values_compile_nothing():
    profile = devsim.load_profile(thermistor())
    meter, compiled = SourceMeter(profile.model, "current"), solver_of.cache_info().misses
    voltage, current = thermistor_at(np.array([320.0, 400.0]))
    close(meter.settle({**profile.parameters, "R_0": 4}, current / 2).voltage, 2 * voltage, 1e-6)
    assert solver_of.cache_info().misses == compiled


@pytest.mark.parametrize(
    ("profile", "arguments", "message"),
    [
        (SWITCH, {}, "got no values"),
        (SWITCH, {"voltage": [1], "current": [1]}, "got voltage and current"),
        (SWITCH, {"range": "0:4:5"}, "volts or amperes"),
        (SWITCH, {"range": "0V:4mA:5"}, "range"),
        (SWITCH, {"voltage": [0, np.nan]}, "voltage"),
        (SWITCH, {"voltage": []}, "voltage"),
        (SWITCH, {"range": "0V:4V:200001"}, "at most 200,000"),
        (SWITCH, {"voltage": [1], "compliance": "1 V"}, "compliance"),
        (SWITCH, {"voltage": [1], "compliance": 0}, "compliance"),
        (SWITCH, {"voltage": [1, 2, 3], "time": [0, 1]}, "2 times for 3 values"),
        (SWITCH, {"voltage": [1, 2], "time": [1, 1]}, "do not rise"),
        (DIODE, {"voltage": [100]}, "at 100 V"),
        ("vo2_lif", {"voltage": [1]}, "the event 'spike' sets its voltage"),
        ("reram_synapse", {"voltage": [1]}, "lacks the output"),
        (None, {"voltage": [1]}, "this is a circuit"),
    ],
)
def test_bad_input_is_refused(profile, arguments, message):
    with pytest.raises(DevsimError, match=message):
        devsim.iv(profile or pair(), **arguments)


def test_the_command_and_an_experiment_keep_the_curve_and_its_report(cli, tmp_path):
    flags = "--range 0V:2V:21 --loop --compliance 0.5mA --set R_s=40k"
    assert "hold" in cli(*f"iv ideal_switch {flags}".split())[1]
    result = json.loads(cli(*f"iv ideal_switch {flags} --out a --json".split())[1])
    close([result["threshold"], result["hold"]], [1.2, 0.4], 1e-6)
    expected = devsim.iv("ideal_switch", range="0V:2V:21", loop=True, compliance=5e-4)
    pd.testing.assert_frame_equal(pd.read_csv(result["table"]), expected)
    figure = (tmp_path / "a" / "figures" / "iv.svg").read_text("utf-8")
    assert all(
        text in figure for text in ("threshold, 1.2 V", "hold, 400 mV", "load line at", "source falling")
    )
    (path := tmp_path / "curve.yaml").write_text(
        "kind: iv\nprofile: nbo2_poole_frenkel\nrange: 1uA:1mA:9:log\n"
    )
    close(json.loads(cli("run", path, "--json")[1])["hold"], 1.05963, 1e-5)
