"""I-V loops of any device, from starting values that are all 1 in SI."""

import numpy as np
import pandas as pd
import pytest

import devsim
from devsim.analysis.source_meter import SourceMeter
from devsim.fitting.features.sweeps import sweep_of
from devsim.fitting.iv.stepper import Program, Stepper, stepper_of
from tests.fitting.loops import (
    CELL,
    FILM,
    cell,
    cell_loop,
    device,
    film,
    film_curve,
    film_loop,
    table,
    there_and_back,
)
from tests.fitting.synthetic import DEVICE, exact_trace, iv_loop

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
LEVELS, BIPOLAR = there_and_back(4, step=0.04), there_and_back(1.2, -1.2, step=0.02)
CLOCK = 0.05 * np.arange(len(BIPOLAR))


@pytest.fixture
def rng():
    return np.random.default_rng(2)


def recovers(fit, truth, rel=0.02):
    found = {name: fit.values[name] for name in truth}
    assert found == pytest.approx(truth, rel=rel, abs=0)
    assert fit.verdict == "good" and fit.error < 0.007


@pytest.mark.parametrize(("volts", "amperes"), [(1, 1), (-0.01, -1e-6)])
def test_a_runaway_is_found_on_any_scale_and_polarity(rng, volts, amperes):
    voltage, current = film_loop(FILM, LEVELS)
    fit = devsim.fit(film(), table(voltage * volts, current * amperes, rng))
    gains = {"g_cold": amperes / volts, "g_hot": amperes / volts, "p_mid": volts * amperes, "sharp": 1}
    recovers(fit, {name: FILM[name] * gain for name, gain in gains.items()})
    assert "lag" not in fit.values and fit.profile.parameters["lag"] == 1e-6
    folds = {"threshold": pytest.approx(2.8 * volts), "hold": pytest.approx(1.88 * volts)}
    assert fit.files[0]["measured"] == fit.files[0]["predicted"] == folds


@pytest.mark.parametrize("falls_back", [True, False])
def test_the_error_is_that_of_iv_at_the_limit(rng, falls_back):
    voltage, current = film_loop(FILM, LEVELS, limit=5e-3)
    data = table(voltage if falls_back else LEVELS, current, rng)
    fit = devsim.fit(film(), data)
    recovers(fit, FILM)
    limit = fit.files[0]["figures"]["current_limit"]
    assert limit == pytest.approx(5e-3, rel=0.003)
    run, rows = devsim.iv(fit.profile, voltage=LEVELS, compliance=limit), fit.to_frame()
    assert rows.counted.tolist() == (LEVELS != 0).tolist() and rows.x.tolist() == data["V (V)"].tolist()
    errors = np.log(run.current[rows.counted] / data["I (A)"][rows.counted])
    assert fit.error == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)


def test_a_current_sweep_is_compared_in_voltage(rng):
    voltage, current = film_curve(FILM)
    levels = there_and_back(6e-3, step=5e-5)
    fit = devsim.fit(film(), table(np.interp(levels, current, voltage), levels, rng, noisy="V (V)"))
    recovers(fit, FILM)
    assert set(fit.to_frame().series) == {"voltage"}


def test_a_resistor_in_the_loop_is_not_taken_for_the_device(rng):
    data = table(*film_loop(FILM, there_and_back(5, step=0.05), load=200), rng)
    recovers(devsim.fit(film(), data, parameters={"R_sense": 200}), FILM)
    recovers(devsim.fit(film(), [{"file": data, "parameters": {"R_s": 200}}]), FILM)


def test_a_glitch_does_not_move_the_fit(rng):
    data = table(*film_loop(FILM, LEVELS), rng)
    data.loc[[20, 110], "I (A)"] *= 30
    assert devsim.fit(film(), data).values == pytest.approx(FILM, rel=0.02)


@pytest.mark.long
@pytest.mark.parametrize("axis", [0, 1])
def test_cycles_have_errors_of_their_own_and_a_spread(rng, axis):
    colds = FILM["g_cold"] * np.array([0.94, 1, 1.06, 1])
    loops = [table(*film_loop(FILM | {"g_cold": cold}, LEVELS), rng) for cold in colds]
    fit = devsim.fit(film(), pd.concat(loops, axis=axis))
    errors = [fit.files[0]["figures"][f"error_of_cycle_{k}"] for k in range(1, 5)]
    assert max(errors[1::2]) < 0.02 < min(errors[::2])
    assert fit.spread["g_cold"] == pytest.approx(colds.std(ddof=1) / colds.mean(), rel=0.1)
    if axis:
        third = devsim.fit(film(), pd.concat(loops, axis=1), columns="voltage=5,current=6")
        recovers(third, FILM | {"g_cold": colds[2]})


def test_a_memristor_with_a_limit_on_one_side_and_an_unsigned_current(rng):
    data = table(BIPOLAR, abs(cell_loop(CELL, BIPOLAR, CLOCK, limit=2e-4)), rng, time=CLOCK * 1e-3)
    recovers(devsim.fit(cell(), data), CELL | {"speed": 1e3 * CELL["speed"]})


def test_a_memristor_without_time_has_its_rate_by_the_reading(rng):
    fit = devsim.fit(cell(), table(BIPOLAR, cell_loop(CELL, BIPOLAR, CLOCK), rng))
    recovers(fit, CELL | {"speed": CELL["speed"] * CLOCK[1]})
    assert "has no time" in " ".join(fit.warnings)


def test_a_wrong_model_is_poor_and_is_judged_on_the_same_points(rng):
    data = table(BIPOLAR, cell_loop(CELL, BIPOLAR, CLOCK), rng, time=CLOCK)
    data["I (A)"] += 1e-8  # the meter's offset
    wrong, right = (devsim.fit(model, data, max_steps=30) for model in (film(), cell()))
    assert wrong.verdict == "poor" and wrong.error > 10 * right.error
    counted = right.to_frame().counted
    assert counted.equals(wrong.to_frame().counted) and 3 < (~counted).sum() < 12
    assert abs(data["I (A)"][counted]).min() > 2.9e-8


def test_a_device_with_events_and_a_state(rng):
    """It turns on past a voltage, and off below a current."""
    own = device(
        {"r_cold": "ohm", "r_lit": "ohm", "strike": "V", "quench": "A", "lag": "s"},
        ["j = u / r_cold + glow * u / r_lit", "dglow/dt = (lit - glow) / lag"],
        {"lag": 1e-6, "r_cold": 10},
        states={"lit": {"values": [0, 1]}, "glow": {"unit": "1"}},
        events={
            "spike": {"when": "abs(u) > strike", "while": "lit == 0", "then": ["lit = 1"]},
            "out": {"when": "abs(u) / r_lit < quench", "while": "lit == 1", "then": ["lit = 0"]},
        },
    )
    lit = np.where(np.arange(len(LEVELS)) <= 100, LEVELS > 2.5, LEVELS > 1.1)
    fit = devsim.fit(own, table(LEVELS, LEVELS / 4e5 + lit * LEVELS / 2e3, rng))
    recovers(fit, {"r_cold": 4e5, "r_lit": 2e3, "strike": 2.5, "quench": 1.1 / 2e3})


def test_max_steps_bounds_the_starts_too(rng, monkeypatch):
    sweeps, run = [], Stepper.run

    def counted(*arguments):
        sweeps[-1] += len((found := run(*arguments)).forced)
        return found

    monkeypatch.setattr(Stepper, "run", counted)
    for steps in (3, 200):
        sweeps.append(0)
        devsim.fit(film(), table(*film_loop(FILM, LEVELS), rng), max_steps=steps)
    assert sweeps[0] < 300 and sweeps[0] < sweeps[1] / 3


@pytest.mark.long
def test_intervals_hold_the_truth(rng):
    held = []
    for _ in range(25):
        truth = {name: value * rng.uniform(0.9, 1.1) for name, value in FILM.items()}
        fit = devsim.fit(film(**FILM), table(*film_loop(truth, LEVELS), rng, 0.02), max_steps=40)
        held += [fit[name].low < value < fit[name].high for name, value in truth.items()]
    assert 0.88 <= np.mean(held) < 1


@pytest.mark.parametrize("timed", [False, True])
def test_one_drive_for_all_files_goes_to_the_trace_and_not_to_the_loop(timed, rng):
    loop, trace = iv_loop(DEVICE, rng), exact_trace(DEVICE, 6, rng)
    loop = loop.assign(**{"t (s)": 0.1 * np.arange(len(loop))}) if timed else loop
    fit = devsim.fit("vo2_switch", [loop, trace], drive="6 V", parameters={"R_s": DEVICE["R_s"]})
    assert [(file["kind"], file["drive"]) for file in fit.files] == [("iv", None), ("oscillation", "6 V")]
    assert fit.values == pytest.approx({name: DEVICE[name] for name in fit.values}, rel=0.03, abs=0)


def test_a_loop_sorted_by_voltage_is_refused(rng):
    data = iv_loop(DEVICE, rng).sort_values("V (V)", kind="stable")
    for model in ("vo2_switch", film()):
        with pytest.raises(devsim.DevsimError, match="sorted by"):
            devsim.fit(model, data)


def test_an_on_branch_that_rattles_at_the_limit_only_bounds_its_resistance(rng, tmp_path):
    """As a parameter analyser writes it: both terminals' currents, and overflow marks."""
    data = iv_loop(DEVICE, rng, limit=2e-4, measured=False)
    on = np.flatnonzero(data["I (A)"] > 1.9e-4)
    data.loc[on, "I (A)"] *= rng.uniform(0.88, 1.12, len(on))
    data["I2 (A)"] = -data["I (A)"]
    data.loc[on[[5, 40]], "I (A)"] = 1.99999e101
    data.to_csv(path := tmp_path / "loop.csv", index=False)
    fit = devsim.fit("vo2_switch", path)
    assert fit.undetermined == ["R_on"] and fit["R_off"].value == pytest.approx(50e3, rel=0.01)
    assert fit.files[0]["figures"]["cycles"] == 1 and fit.error < 0.07
    assert fit.files[0]["predicted"] == pytest.approx(fit.files[0]["measured"])


@pytest.mark.parametrize("seed", range(10))
def test_a_curve_that_only_flattens_or_turns_has_no_limit(seed):
    rng = np.random.default_rng(seed)
    sine = np.sin(np.linspace(0, 2 * np.pi, rng.integers(100, 2000)))
    dwelling = np.minimum(there_and_back(1.3, step=0.01), 1)
    for voltage in (sine, dwelling, there_and_back(1, step=0.01)):
        for current in (voltage, np.tanh(1.5 * voltage), np.sinh(5 * voltage)):
            found = sweep_of(voltage, current * rng.normal(1, 0.003, len(voltage)), None, None)
            assert found.source == "voltage" and not found.limited.any()


@pytest.mark.parametrize(
    ("name", "turns", "seconds", "limit"),
    [
        ("heated_film", (4,), 100, 5e-3),
        ("nbo2_poole_frenkel", (3, -3), 100, 1e-3),
        ("ideal_switch", (3,), 1, np.inf),
        ("yakopcic", (0.45, -0.45), 0.01, np.inf),
        ("vteam", (1.5, -0.5), 2, np.inf),
    ],
)
def test_the_stepper_agrees_with_the_accurate_solver(name, turns, seconds, limit):
    profile, levels = devsim.load_profile(name), there_and_back(*turns, step=turns[0] / 107)
    time = np.linspace(0, seconds, len(levels))
    program = Program(np.diff(time, prepend=-1e-9), levels, 0 * levels, (limit, limit))
    found = stepper_of(profile.model.device, "voltage").run(profile.parameters, program)
    meter = SourceMeter(profile.model, "voltage", limit if np.isfinite(limit) else None)
    exact = meter.follow(profile.parameters, levels, time).current
    assert found.response[0] == pytest.approx(exact, rel=0.01, abs=1e-9 * abs(exact).max())


def test_a_state_stops_at_its_bound_whatever_its_speed():
    profile, levels = devsim.load_profile("vteam"), there_and_back(1.5, step=0.02)
    program = Program(np.full(len(levels), 0.01), levels, 0 * levels, (np.inf, np.inf))
    values = {**profile.parameters, "k_off": np.geomspace(1e-7, 1e-2, 200)}
    found = stepper_of(profile.model.device, "voltage").run(values, program)
    assert found.response[:, -2] == pytest.approx(levels[-2] / values["R_off"], rel=2e-3)


@pytest.mark.long
@pytest.mark.parametrize("seed", [6, 23])
def test_the_search_follows_the_narrow_valley_of_a_runaway(seed):
    truth = {
        "R_0": 30e3,
        "R_on": 500,
        "P_0": 1.5e-3,
        "P_up": 1.6e-3,
        "P_down": 0.9e-3,
        "P_bath": 40e-6,
        "n_down": 3,
    }
    voltage = np.concatenate([up := np.arange(1, 121) * 0.025, up[-2::-1]])
    current = devsim.iv(devsim.load_profile("heated_film").replace(**truth), voltage=voltage).current
    noisy = current * np.random.default_rng(seed).normal(1, 0.01, len(voltage))
    fit = devsim.fit("heated_film", pd.DataFrame({"V (V)": voltage, "I (A)": noisy}))
    assert fit.verdict == "good" and fit.error < np.sqrt(np.mean(np.log(current / noisy) ** 2))
