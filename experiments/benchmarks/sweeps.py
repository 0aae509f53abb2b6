"""10,000 points of a threshold switch: devsim beside Brian2, diffrax, ngspice and solve_ivp, all within 0.1 %."""

from __future__ import annotations

import numpy as np

import devsim
from experiments.benchmarks import sweep_peers as peers
from experiments.benchmarks.measure import Target, interleaved, print_table
from experiments.benchmarks.peak import in_new_process, measured
from experiments.benchmarks.sweep_peers import DURATION, SWITCH, error

PROFILE = devsim.load_profile("vo2_switch").replace(**SWITCH)
ACCURACY = 1e-3
TOLERANCES = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6, 3e-7, 1e-7)
LOOSEST_ALLOWED = 1e-4  # by devsim
STEPS = (4e-9, 3e-9, 2e-9, 1.5e-9, 1e-9, 0.75e-9, 0.5e-9, 0.35e-9, 0.25e-9, 0.15e-9)
SAMPLE = 40


def sweep(side=100, **options):
    vary = {"drive": np.linspace(4, 8, side), "R_s": np.linspace(6e3, 20e3, side)}
    return devsim.sweep(PROFILE, vary, duration=DURATION, **options)


def a_million():
    sweep(10)
    return measured(lambda: sweep(1000))


def at_loosest(peer, settings, drive, load, *subsets):
    """Return the first setting that is accurate on each subset of the points in turn, its seconds and its error.

    The seconds are the last subset's, scaled to all the points.
    """
    for setting in settings:
        for chosen in subsets:
            seconds, frequency = peer(drive[chosen], load[chosen], setting)
            if not (worst := error(frequency, drive[chosen], load[chosen])) <= ACCURACY:
                break
        else:
            return setting, seconds * len(drive) / len(frequency), worst
    raise SystemExit(f"{peer.__name__}: no setting is within {ACCURACY:.1%} of the closed form.")


def run():
    table = sweep()
    points = table.drive.to_numpy(), table.R_s.to_numpy()
    # Each tool gets the loosest setting that meets the accuracy; devsim is also timed at its default.
    loosest = next(
        t
        for t in TOLERANCES
        if t <= LOOSEST_ALLOWED and error(sweep(tolerance=t).frequency, *points) <= ACCURACY
    )
    ours = interleaved(
        {
            "loosest": lambda: sweep(tolerance=loosest, threads=1),
            "default": lambda: sweep(threads=1),
            "two": lambda: sweep(threads=2),
        },
        rounds=5,
        repeats=1,
    )
    sample, everything = np.random.default_rng(0).choice(len(table), SAMPLE, replace=False), slice(None)
    diffrax = at_loosest(peers.with_diffrax, TOLERANCES, *points, everything)
    ngspice = at_loosest(peers.with_ngspice, TOLERANCES, *points, sample)
    scipy = at_loosest(peers.with_scipy, TOLERANCES, *points, sample)
    # A thin sample rules most steps out cheaply.
    brian = at_loosest(peers.with_brian2, STEPS, *points, slice(None, None, 37), everything)
    million, default_error = in_new_process(a_million), error(table.frequency, *points)
    loosest_error = error(sweep(tolerance=loosest).frequency, *points)
    rows = [
        (f"devsim, tolerance {loosest:g}", ours["loosest"], loosest_error),
        ("devsim, default tolerance", ours["default"], default_error),
        ("devsim, default tolerance, two threads", ours["two"], default_error),
        (f"diffrax, tolerance {diffrax[0]:g}", *diffrax[1:]),
        (f"Brian2, C++ standalone, dt {brian[0] * 1e9:g} ns", *brian[1:]),
        (f"ngspice, reltol {ngspice[0]:g}, scaled up from {SAMPLE} points", *ngspice[1:]),
        (f"`solve_ivp`, rtol {scipy[0]:g}, scaled up from {SAMPLE} points", *scipy[1:]),
    ]
    print_table(("", "Seconds", "Largest error"), [(name, f"{s:.3g}", f"{e:.1e}") for name, s, e in rows])
    print(f"\nA million points: {million['seconds']:.0f} s, {million['megabytes']:.0f} MB")
    return [
        Target("sweep: largest error", loosest_error, ACCURACY, at_most=True),
        Target("sweep: times diffrax", diffrax[1] / ours["loosest"], 1),
        Target("sweep: times Brian2", brian[1] / ours["loosest"], 40),
        Target("sweep: times ngspice", ngspice[1] / ours["loosest"], 1),
        Target("sweep: times solve_ivp", scipy[1] / ours["loosest"], 1000),
        Target("sweep: two threads over one", ours["default"] / ours["two"], 1.8),
        Target("sweep: MB for a million points", million["megabytes"], 1000, at_most=True),
    ]
