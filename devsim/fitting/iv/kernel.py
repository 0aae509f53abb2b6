"""Take many devices through one sweep, in implicit steps from reading to reading.

It is written in the Python of `compiler.llvm.language`. A step is cut only where Newton's method fails, where the
conductance changes much, or where the solution is unstable, so a jump is followed and located.
"""

from __future__ import annotations

import math

from devsim.compiler.llvm.language import Floats, Ints, Table, call, reset
from devsim.solver.kernel.run import AFTER, CROSSES

COLUMNS = 5  # of a reading
SHEER = 1e3  # change of ln G for each step between readings, from which it is a jump
PLAIN_FLOOR = 1e-4  # what counts as small for a variable without a unit
_ITERATIONS, _CLOSE = 16, 1e-3
_LARGEST_CHANGE = 0.3  # of ln G in one step
# States that are quicker than a reading by more than this are slowed to it. Their lag stays negligible, and it keeps
# a state that rests in a band of hysteresis from being dragged along the band's edge by rounding.
_QUICK, _QUICKEST = 1e3, 1e5
# Shares of the time between two readings.
_SHARP, _SHORTEST = 1e-7, 1e-18
_UNKNOWNS_LAG = 1e-9  # which lets an unknown jump where its branch ends
_LOCATED = 12.0  # events in each hundred readings; a device that fires more often is only keeping books


class Sweep:
    # `equations` gives the rates, the unknowns' residuals, their Jacobian, and then the forced quantity, the
    # response, ln G, and ln(response / level).
    equations: int
    tests: (
        int  # for each event: whether it holds, whether it is allowed, its delay, and every variable after it
    )
    moving: int  # the states that are integrated
    solved: int  # those and the unknowns
    size: int  # and the other states. In `now` follow the source's level, its load, and the coefficients
    coefficients: int
    events: int
    triggers: Ints
    sources: Ints

    devices: int
    rows: int
    tolerance: float
    program: Table  # for each row: the seconds since the last, the level, and the load
    given: Table  # for each device: its variables at the start, and its coefficients
    readings: Table  # for each device and row, as `stepper.Stepped`

    now: Floats
    out: Floats
    tested: Floats
    last: Floats  # the variables after the last step
    trend: Floats  # their change in it, for each unit of the level's
    floors: Floats  # what counts as small for each
    scales: Floats
    rates: Floats  # after the last step
    speeds: Floats  # how fast each state relaxes there
    inertia: Floats  # the unknowns' Jacobian at the start
    matrix: Floats
    change: Floats
    past: Floats
    timers: Floats

    row: float = 0.0
    span: float = 0.0  # seconds, of this row
    clock: float = 0.0  # at its start
    done: float = 0.0  # its share that lies behind
    sign: float = 0.0  # of the determinant
    stable_sign: float = 0.0
    log_g: float = 0.0
    log_ratio: float = 0.0
    mean: float = 0.0
    weight: float = 0.0
    moment: float = 0.0
    moved: float = 0.0  # the level, in the last step
    highest: float = 0.0  # ln G in this row
    firings: float = 0.0  # in this row
    located: float = 0.0
    work: float = 0.0


def sweep(run: Sweep) -> None:
    for device in range(run.devices):
        reset(run)
        _start(run, device)
        while run.row < run.rows and run.work < 3000.0 + 80.0 * run.rows:
            _next_row(run)
            if run.done >= 1.0:
                at, shown = COLUMNS * (device * run.rows + run.row), run.solved * (run.solved + 1)
                run.readings[at], run.readings[at + 1.0] = run.out[shown], run.out[shown + 1]
                run.readings[at + 2.0], run.readings[at + 3.0] = run.mean, run.weight
                run.readings[at + 4.0] = run.moment
            run.row, run.clock = run.row + 1.0, run.clock + run.span


def _start(run: Sweep, device: int) -> None:
    n, first = run.solved, device * (run.size + run.coefficients)
    for i in range(run.size):
        run.now[i] = run.last[i] = run.given[first + i]
    run.now[run.size] = run.now[run.size + 1] = 0.0
    for i in range(run.coefficients):
        run.now[run.size + 2 + i] = run.given[first + run.size + i]
    for event in range(run.events):
        run.past[event], run.timers[event] = 0.0, math.inf
    call(run.equations, run.now, run.out)
    for i in range(n):
        run.scales[i] = run.floors[i]
        for j in range(n):
            run.inertia[i * n + j] = _slope(run, i, j) if i >= run.moving and j >= run.moving else 0.0
    _keep(run)


def _slope(run: Sweep, i: int, j: int) -> float:
    slope = run.out[run.solved * (i + 1) + j]
    return slope if math.isfinite(slope) else 0.0


def _log_g(run: Sweep) -> float:
    return run.out[run.solved * (run.solved + 1) + 2]


def _keep(run: Sweep) -> None:
    for i in range(run.solved):
        run.last[i], run.scales[i] = run.now[i], max(run.scales[i], 1e-4 * abs(run.now[i]))
    for i in range(run.moving):
        run.rates[i], run.speeds[i] = run.out[i], abs(_slope(run, i, i))
    run.log_g, run.log_ratio = _log_g(run), run.out[run.solved * (run.solved + 1) + 3]


def _next_row(run: Sweep) -> None:
    at, before = 3.0 * run.row, 3.0 * max(run.row - 1.0, 0.0)
    level, load = run.program[at + 1.0], run.program[at + 2.0]
    old_level, old_load = run.program[before + 1.0] if run.row > 0.0 else 0.0, run.program[before + 2.0]
    through_zero = level * old_level <= 1e-4 * (level * level + old_level * old_level)  # where G means little
    run.span, run.done, run.firings, run.highest = run.program[at], 0.0, 0.0, -math.inf
    run.mean = run.weight = run.moment = 0.0
    share, growth, jumped = 1.0, 4.0, False
    while (run.done < 1.0 or jumped) and run.work < 3000.0 + 80.0 * run.rows:
        end = min(run.done + share, 1.0)
        run.now[run.size] = old_level + end * (level - old_level)
        run.now[run.size + 1] = old_load + end * (load - old_load)
        move = (end - run.done) * (level - old_level)
        # The last step's trend is a good guess, if this one is like it.
        ahead = move if 0.3 < move / run.moved < 3.0 and growth > 1.0 and share > 1e-3 else 0.0
        for i in range(run.solved):
            run.now[i] = run.last[i] + (ahead * run.trend[i] if ahead != 0.0 else 0.0)
        good, due = _step(run, share), -1.0
        change = 0.0 if through_zero or jumped else abs(_log_g(run) - run.log_g)
        for i in range(run.moving):  # a state may move far while the compliance hides it
            stride = 3.0 * abs(run.now[i] - run.last[i]) / max(abs(run.now[i]), 1.0)
            change = max(change, stride) if run.floors[i] == PLAIN_FLOOR else change
        if good:
            run.stable_sign = run.sign if run.stable_sign == 0.0 else run.stable_sign
            due = _due(run, end)
            locate = due >= 0.0 and run.firings == 0.0 and run.located < _LOCATED * (1.0 + 0.01 * run.row)
            good = share < _SHARP or not (change > _LARGEST_CHANGE or run.sign != run.stable_sign or locate)
        if good:
            for i in range(run.solved):
                run.trend[i] = (run.now[i] - run.last[i]) / move
            earlier, run.moved = run.log_ratio, move
            _keep(run)
            earlier = run.log_ratio if through_zero else earlier
            run.mean += 0.5 * (end - run.done) * (earlier + run.log_ratio)
            weight = abs(run.log_ratio - earlier) * min(abs(run.log_ratio - earlier) / (share * SHEER), 1.0)
            run.weight, run.moment = run.weight + weight, run.moment + 0.5 * weight * (run.done + end)
            run.done, run.highest, jumped = end, max(run.highest, run.log_g), due >= 0.0
            run.located += 1.0 if jumped and run.firings == 0.0 else 0.0
            _fire(run, due)
            share = share * min(growth, 0.7 * _LARGEST_CHANGE / change if change > 0.0 else growth)
            share = 0.5 * _SHARP if jumped else min(max(share, _SHORTEST), 1.0 - run.done)
            growth = min(growth * 2.0, 8.0)
        else:
            share, growth = 0.3 * share, 1.0
            run.work = math.inf if share < _SHORTEST else run.work


def _step(run: Sweep, share: float) -> bool:
    """Solve for the end of a step: by the trapezoidal rule for slow states, and backward Euler for quick ones."""
    n, quickest = run.solved, 0.0
    for i in range(run.moving):
        quickest = max(quickest, run.span * run.speeds[i])
    left, converged, allowed = 1.0 * _ITERATIONS, False, math.inf
    while left > 0.0:
        if left == 1.0:
            # Where a rate ends abruptly, as at a state's bound, there is no solution. A short step goes straight on.
            allowed = math.inf
            for i in range(n):
                run.now[i] = run.last[i]
        call(run.equations, run.now, run.out)
        for i in range(n):
            weight, lag = 1.0, _UNKNOWNS_LAG / share
            if i < run.moving:
                slowing = max(1.0, min(quickest / _QUICKEST, run.span * run.speeds[i] / _QUICK))
                h = share * run.span / slowing
                old = 0.5 * h / (1.0 + (h * run.speeds[i]) * (h * run.speeds[i]))
                weight = old - h
                run.change[i] = run.now[i] - run.last[i] + weight * run.out[i] - old * run.rates[i]
            else:
                run.change[i] = run.out[i]
            for j in range(n):
                held = lag * run.inertia[i * n + j]
                run.change[i] += held * (run.now[j] - run.last[j])
                run.matrix[i * n + j] = weight * _slope(run, i, j) + held
            if i < run.moving:
                run.matrix[i * n + i] += 1.0
        _solve(run)
        size, total = 0.0, 0.0
        for i in range(n):
            size = max(
                size,
                abs(run.change[i]) / max(abs(run.now[i]), abs(run.now[i] - run.change[i]), run.scales[i]),
            )
        # Across a kink, Newton's method would go back and forth for ever. A short move back ends that.
        fresh = left == 1.0 or left == _ITERATIONS or allowed < math.inf  # and not the way back from one
        damping = 0.15 * allowed / size if size > allowed else 1.0
        allowed = math.inf if size > allowed else 0.7 * size
        for i in range(n):
            run.now[i] -= damping * run.change[i]
            total += run.now[i]
        run.work += 1.0
        converged = fresh and size <= (run.tolerance if left > 1.0 else _CLOSE) and math.isfinite(total)
        left = 0.0 if converged or not math.isfinite(total) else left - 1.0
    return converged


def _solve(run: Sweep) -> None:
    """Gaussian elimination. Rows have different units, so they are swapped by a test that has none."""
    n, a, b = run.solved, run.matrix, run.change
    run.sign = 1.0
    for c in range(n):
        for r in range(c + 1, n):
            weak = abs(a[c * n + c] * a[r * n + r]) < 1e-3 * abs(a[r * n + c] * a[c * n + r])
            if weak or a[c * n + c] == 0.0:
                for j in range(c, n):
                    a[c * n + j], a[r * n + j] = a[r * n + j], a[c * n + j]
                b[c], b[r], run.sign = b[r], b[c], -run.sign
        run.sign = -run.sign if a[c * n + c] < 0.0 else run.sign
        for r in range(c + 1, n):
            factor = a[r * n + c] / a[c * n + c]
            for j in range(c + 1, n):
                a[r * n + j] -= factor * a[c * n + j]
            b[r] -= factor * b[c]
    for back in range(n):
        r = n - 1 - back
        for j in range(r + 1, n):
            b[r] -= a[r * n + j] * b[j]
        b[r] = b[r] / a[r * n + r]


def _due(run: Sweep, end: float) -> float:
    """Return the first event that is due, or -1. A device that switches to and fro is left conducting."""
    found = -1.0
    if run.events:
        call(run.tests, run.now, run.tested)
        for event in range(run.events):
            at = event * (3 + run.size)
            holds = run.tested[at] > run.past[event]
            if run.triggers[event] == AFTER:
                holds = run.timers[event] <= run.clock + end * run.span
            found = 1.0 * event if found < 0.0 and holds and run.tested[at + 1] > 0.0 else found
    spent = run.firings >= 12.0 or (run.firings >= 3.0 and _log_g(run) > run.highest - 0.1)
    return -1.0 if spent else found


def _fire(run: Sweep, fired: float) -> None:
    now = run.clock + run.done * run.span
    for event in range(run.events):
        at = event * (3 + run.size)
        if event == fired or fired < 0.0:
            run.past[event] = run.tested[at] if run.triggers[event] == CROSSES else 0.0
            run.timers[event] = math.inf if run.timers[event] <= now else run.timers[event]
        if fired >= 0.0 and run.sources[event] == fired:
            run.timers[event] = now + run.tested[at + 2]
        if event == fired:
            run.firings += 1.0
            for i in range(run.size):
                run.now[i] = run.last[i] = run.tested[at + 3 + i]
