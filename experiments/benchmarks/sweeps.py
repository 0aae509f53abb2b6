"""10,000 points of a threshold switch: devsim beside Brian2 and a loop over solve_ivp, all within 0.1 %."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

import devsim
from experiments.benchmarks.measure import Target, interleaved, print_table
from experiments.benchmarks.peak import in_new_process, measured

SWITCH = {"C_m": 1e-9, "R_off": 50e3, "R_on": 500.0, "V_th": 2.0, "V_hold": 0.8}
PROFILE = devsim.load_profile("vo2_switch").replace(**SWITCH)
DURATION, ACCURACY = 400e-6, 1e-3
TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6)
STEPS = (4e-9, 3e-9, 2e-9, 1.5e-9, 1e-9, 0.75e-9, 0.5e-9, 0.35e-9, 0.25e-9, 0.15e-9)
SAMPLE = 40


def sweep(side=100, **options):
    vary = {"drive": np.linspace(4, 8, side), "R_s": np.linspace(6e3, 20e3, side)}
    return devsim.sweep(PROFILE, vary, duration=DURATION, **options)


def error(frequency, drive, load):
    """Return the largest relative error against the closed form."""
    period, ends = 0, (SWITCH["V_hold"], SWITCH["V_th"])
    for resistance, (start, end) in ((SWITCH["R_off"], ends), (SWITCH["R_on"], ends[::-1])):
        total = 1 / load + 1 / resistance
        period += (
            SWITCH["C_m"] / total * np.log((drive / load / total - start) / (drive / load / total - end))
        )
    return np.abs(np.asarray(frequency) * period - 1).max()


def with_scipy(drive, load, tolerance):
    t, v, closed, spikes = 0.0, 0.0, False, []
    while t < DURATION:
        resistance, level = (
            (SWITCH["R_on"], SWITCH["V_hold"]) if closed else (SWITCH["R_off"], SWITCH["V_th"])
        )

        def rate(_, y, resistance=resistance):
            return [((drive - y[0]) / load - y[0] / resistance) / SWITCH["C_m"]]

        def switches(_, y, level=level):
            return y[0] - level

        switches.terminal = True
        found = solve_ivp(rate, (t, DURATION), [v], events=switches, rtol=tolerance, atol=tolerance * 1e-3)
        t, v, closed = found.t[-1], found.y[0, -1], not closed
        spikes += [t] * (closed and found.status == 1)
    return (len(spikes) - 1) / (spikes[-1] - spikes[0])


def with_brian2(drive, load, step):
    python, script = Path(sys.prefix) / "brian2/bin/python", Path(__file__).with_name("brian2_sweep.py")
    with tempfile.TemporaryDirectory() as folder:
        case = Path(folder) / "case.json"
        case.write_text(json.dumps(SWITCH | {"drive": list(drive), "R_s": list(load), "duration": DURATION}))
        done = subprocess.run([python, "-P", script, case, str(step)], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def a_million():
    sweep(10)
    return measured(lambda: sweep(1000))


def run():
    table = sweep()
    drive, load = table.drive.to_numpy(), table.R_s.to_numpy()
    # Each tool gets the loosest setting that meets the accuracy; devsim is also timed at its default.
    loosest = next(t for t in TOLERANCES[1:] if error(sweep(tolerance=t).frequency, drive, load) <= ACCURACY)
    ours = interleaved(
        {
            "loosest": lambda: sweep(tolerance=loosest, threads=1),
            "default": lambda: sweep(threads=1),
            "two": lambda: sweep(threads=2),
        },
        rounds=5,
        repeats=1,
    )
    chosen = np.random.default_rng(0).choice(len(drive), SAMPLE, replace=False)
    for tolerance in TOLERANCES:
        began = time.perf_counter()
        found = [with_scipy(drive[i], load[i], tolerance) for i in chosen]
        scipy_seconds = (time.perf_counter() - began) * len(drive) / SAMPLE
        if (scipy_error := error(found, drive[chosen], load[chosen])) <= ACCURACY:
            break
    for step in STEPS:
        # A thin sample rules most steps out cheaply.
        if (
            error(with_brian2(drive[::37], load[::37], step)["frequency"], drive[::37], load[::37])
            <= ACCURACY
        ):
            brian = with_brian2(drive, load, step)
            if (brian_error := error(brian["frequency"], drive, load)) <= ACCURACY:
                break
    million, default_error = in_new_process(a_million), error(table.frequency, drive, load)
    rows = [
        (
            f"devsim, tolerance {loosest:g}",
            ours["loosest"],
            error(sweep(tolerance=loosest).frequency, drive, load),
        ),
        ("devsim, default tolerance", ours["default"], default_error),
        ("devsim, default tolerance, two threads", ours["two"], default_error),
        (f"Brian2 standalone, dt {step * 1e9:g} ns", brian["seconds"], brian_error),
        (f"solve_ivp, rtol {tolerance:g}, from {SAMPLE} points", scipy_seconds, scipy_error),
    ]
    print_table(("", "Seconds", "Largest error"), [(name, f"{s:.3g}", f"{e:.1e}") for name, s, e in rows])
    print(f"\nA million points: {million['seconds']:.0f} s, {million['megabytes']:.0f} MB")
    return [
        Target("sweep: largest error", rows[0][2], ACCURACY, at_most=True),
        Target("sweep: times Brian2", brian["seconds"] / ours["loosest"], 15),
        Target("sweep: times solve_ivp", scipy_seconds / ours["loosest"], 1000),
        Target("sweep: two threads over one", ours["default"] / ours["two"], 1.8),
        Target("sweep: MB for a million points", million["megabytes"], 1000, at_most=True),
    ]
