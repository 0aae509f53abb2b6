"""Evaluate the model at one point: the drive, the unknowns, the weights of sliding switches, and the rates."""

from __future__ import annotations

import math

from devsim.compiler.implicit import MAX_ITERATIONS
from devsim.compiler.llvm.language import Floats, call
from devsim.solver.kernel.run import Run

SLOPE, LEVEL, WEIGHTS = 1, 2, 3  # places in `now`, after the input


def enter_segment(run: Run) -> None:
    while run.segment_end <= run.reached:
        run.segment += 1.0
        value = run.segments[3 * run.segment + 1]
        if run.stairs:
            value = run.levels[run.device * run.segment_count + run.segment]
        run.segment_start, run.segment_end = run.segment_end, math.inf
        run.segment_value, run.segment_slope = run.gain * value, run.gain * run.segments[3 * run.segment + 2]
        if run.segment + 1 < run.segment_count:
            run.segment_end = run.segments[3 * run.segment + 3]


def input_slope(run: Run, t: float) -> float:
    slope = run.segment_slope
    if run.sine != 0.0:
        slope += run.gain * run.sine * run.angular_frequency * math.cos(run.angular_frequency * t)
    return slope


def set_input(run: Run, t: float) -> None:
    value = run.segment_value + run.segment_slope * (t - run.segment_start)
    if run.sine != 0.0:
        value += run.gain * run.sine * math.sin(run.angular_frequency * t)
    run.now[run.input] = value
    if run.slidable:
        run.now[run.input + SLOPE] = input_slope(run, t)


def set_weights(run: Run, switch: int, above: float, below: float) -> None:
    run.now[run.input + WEIGHTS + 2 * switch] = above
    run.now[run.input + WEIGHTS + 2 * switch + 1] = below


def recall_unknowns(run: Run) -> None:
    """Start the next search from the last accepted solution, so that it stays on its branch."""
    for i in range(run.size - run.unknowns, run.size):
        run.now[i] = run.y[i]


def _solve_unknowns(run: Run) -> None:
    if run.unknowns:
        first, total = run.size - run.unknowns, 0.0
        for i in range(first):
            total += run.now[i]
        if not math.isfinite(run.now[first]):
            recall_unknowns(run)
        left, reach = MAX_ITERATIONS if math.isfinite(total) else 0.0, 2.0
        while left > 0.0:
            if left == MAX_ITERATIONS:
                call(run.newton_start, run.now, run.out)
                for i in range(run.input - run.size):
                    run.now[run.size + i] = run.out[i]
            call(run.newton, run.now, run.out)
            for i in range(run.input - first):
                run.now[first + i] = run.out[i]
            left = -1.0 if run.out[run.input - first] > 0.0 else left - 1.0
            if left == 0.0 and run.may_jump and abs(reach) < 500.0:
                # Its branch has ended at a fold. Look for another on both sides, ever farther away.
                for i in range(first, run.size):
                    run.now[i] = run.y[i] + reach * (abs(run.y[i]) if run.y[i] != 0.0 else 1e-3)
                left, reach = MAX_ITERATIONS, -2.5 * reach
        if left == 0.0:
            run.unsolved = run.unsolved or math.isfinite(total)
            for i in range(first, run.size):
                run.now[i] = math.nan


def _balance(run: Run, switch: int) -> float:
    """Find the mix of a switch's two sides that keeps its margin still, by the Illinois rule. Return its change."""
    before = run.now[run.input + WEIGHTS + 2 * switch]
    low, high, share, attempt = 0.0, 1.0, 0.0, 0.0
    at_low, at_high, last = 0.0, 0.0, 0.0
    while attempt < 40.0:
        set_weights(run, switch, share, 1.0 - share)
        _solve_unknowns(run)
        call(run.drifts, run.now, run.out)
        drift = run.out[switch]
        attempt += 1.0
        if attempt == 1.0:
            run.drift_below[switch], at_low, share = drift, drift, 1.0
        elif attempt == 2.0:
            run.drift_above[switch], at_high, share = drift, drift, at_low / (at_low - drift)
            if not at_low > 0.0 > at_high:
                share, attempt = 1.0 if at_high >= 0.0 else 0.0, math.inf
        elif abs(drift) > 1e-14 * (run.drift_below[switch] - run.drift_above[switch]) and high - low > 1e-15:
            kept = 0.5 if drift * last > 0.0 else 1.0
            if drift > 0.0:
                low, at_low, at_high = share, drift, kept * at_high
            else:
                high, at_high, at_low = share, drift, kept * at_low
            share, last = low + (high - low) * at_low / (at_low - at_high), drift
        else:
            attempt = math.inf
    set_weights(run, switch, share, 1.0 - share)
    return abs(share - before)


def complete(run: Run) -> None:
    """Work out what follows from the states and the input."""
    if run.slidable:
        rounds = 50.0 if run.sliders > 1.0 else run.sliders
        while rounds > 0.0:
            moved = 0.0
            for switch in range(run.slidable):
                if run.sliding[switch] > 0.0:
                    moved = max(moved, _balance(run, switch))
            rounds = rounds - 1.0 if moved > 1e-13 else 0.0
    _solve_unknowns(run)


def evaluate(run: Run, frozen: int, live: int, count: int, into: Floats, at: int) -> None:
    """A branch that is held past its switch may be undefined there. Its live twin, if any, then stands in."""
    complete(run)
    call(frozen, run.now, run.out)
    for i in range(count):
        into[at + i] = run.out[i]
    if live:
        undefined = False
        for i in range(count):
            undefined = undefined or into[at + i] != into[at + i]
        if undefined:
            run.stood_in = True
            call(live, run.now, run.out)
            for i in range(count):
                into[at + i] = run.out[i] if into[at + i] != into[at + i] else into[at + i]


def take_rates(run: Run, stage: int) -> None:
    evaluate(run, run.rates, run.live_rates, run.moving, run.k, stage * run.moving)


def take_look(run: Run) -> None:
    evaluate(run, run.looks, run.live_looks, run.width, run.values, 0)


def move_to(run: Run, s: float) -> None:
    """Go to the share `s` of the step."""
    n, dense, rest = run.moving, run.dense, 1.0 - s
    for i in range(n):
        bend = dense[2 * n + i] + s * (dense[3 * n + i] + rest * dense[4 * n + i])
        run.now[i] = dense[i] + s * (dense[n + i] + rest * bend)
    set_input(run, run.reached + s * run.span)
