"""Look inside a step for what its error estimate cannot see: switches, narrow peaks, and the voltage's shape."""

from __future__ import annotations

import math

from devsim.compiler.llvm.language import call
from devsim.solver.kernel.point import move_to, recall_unknowns, take_look
from devsim.solver.kernel.run import Run

LOOKS = 4  # in each step, after the one at its start


def matters(run: Run, switch: int) -> bool:
    return run.tested[3 * run.events + switch] > 0.0


def distance(run: Run, switch: int) -> float:
    """Return how far a switch is from changing, at the latest look. It is due below 0."""
    found = math.inf
    if matters(run, switch):
        margin, side = run.values[switch] - run.offset[switch], run.side[switch]
        found = run.grace[switch] + (side * margin if side != 0.0 else -abs(margin))
        if switch < run.slidable:
            found = slack(run, switch) if run.sliding[switch] > 0.0 else found
    return found


def slack(run: Run, switch: int) -> float:
    """It is positive while both sides push towards the switch."""
    return min(run.drift_below[switch], -run.drift_above[switch])


def _keep_look(run: Run, at: int) -> None:
    for switch in range(run.switches):
        run.seen[at + switch] = distance(run, switch)
    for i in range(run.switches, run.width):
        run.seen[at + i] = run.values[i]


def keep_first_look(run: Run) -> None:
    """Make the latest look the start of the next step."""
    call(run.sizes, run.now, run.out)
    for i in range(run.moving):
        run.terms[i] = run.out[i]
    for switch in range(run.switches):
        size = run.out[run.moving + switch]
        run.band[switch] = max(1e-3 * run.tolerance, 4e-16) * size if math.isfinite(size) else 0.0
        # A switch that starts within its band has to pass it, so that rounding cannot flip it to and fro.
        clear = run.side[switch] * run.values[switch] > run.band[switch]
        run.grace[switch] = 0.0 if clear else run.band[switch]
        run.offset[switch] = 0.0 if clear and run.sliding[switch] == 0.0 else run.offset[switch]
    _keep_look(run, 0)


def look_through(run: Run) -> None:
    recall_unknowns(run)
    for look in range(1, LOOKS + 1):
        move_to(run, look * (1.0 / LOOKS))
        take_look(run)
        _keep_look(run, look * run.width)


def three_looks(run: Run, i: int, middle: int) -> tuple[float, float, float]:
    at = middle * run.width + i
    return run.seen[at - run.width], run.seen[at], run.seen[at + run.width]


def _dips(a: float, b: float, c: float, small: float) -> bool:
    """Might three equally spaced values, all above -small, have a far lower one among or beside them?"""
    bend, tilt, deep = a - 2.0 * b + c, c - a, False
    if abs(tilt) < 3.0 * bend:
        least = min(a, b, c)
        drop = 8.0 * bend * (least - b) + tilt * tilt  # to the parabola's vertex, times 8 * bend
        deep = (
            least > -small and drop > 2.0 * bend * max(least, 4.0 * small)
        ) or 4.0 * small < least < 0.01 * bend
    return deep


def is_too_coarse(run: Run) -> bool:
    coarse = False
    for middle in range(1, LOOKS):
        for switch in range(run.switches):
            a, b, c = three_looks(run, switch, middle)
            coarse = coarse or _dips(a, b, c, run.band[switch])
        for i in range(run.switches, run.switches + run.centres + run.divisors):
            a, b, c = three_looks(run, i, middle)
            sign = -1.0 if a < 0.0 else 1.0
            if i < run.switches + run.centres:
                coarse = coarse or _dips(sign * a, sign * b, sign * c, 1.0) or _rushes(a, b) or _rushes(b, c)
            else:
                coarse = coarse or _dips(sign * a, sign * b, sign * c, 0.0)
    if run.wavy:
        for i in range(run.width - 1):
            small = 1.0 if i < run.switches + run.centres else 0.0
            if i < run.switches:
                small = run.band[i]
            coarse = coarse or _is_rough(run, i, small)
    if run.stood_in:
        # Past its switch the step is not smooth, so its error is only known if it ends close behind.
        for switch in range(run.switches):
            for look in range(1, LOOKS):
                coarse = coarse or run.seen[look * run.width + switch] < 0.0
    return coarse


def _is_rough(run: Run, i: int, small: float) -> bool:
    """Do the looks miss the shape of a wave that is large enough to reach 0?"""
    a, b, c = three_looks(run, i, 1)
    _, d, e = three_looks(run, i, 3)
    rough = max(abs(d - a + 3.0 * (b - c)), abs(e - b + 3.0 * (c - d)))
    lowest, highest = min(a, b, c, d, e), max(a, b, c, d, e)
    return rough > max(0.04 * (highest - lowest), 0.05 * max(lowest, -highest), 0.05 * small)


def _rushes(a: float, b: float) -> bool:
    """Does an argument close in on 0, where its function changes, by more than a look can resolve?"""
    return (b if a >= 0.0 else -b) < 0.25 * abs(a) - 1.0


def voltage_error(run: Run) -> float:
    """Return the fourth difference of the voltage's looks, over what is allowed."""
    a, b, c = three_looks(run, run.width - 1, 1)
    _, d, e = three_looks(run, run.width - 1, 3)
    size = max(run.peak_voltage, abs(a), abs(c), abs(e), 1e-300)
    return max(0.0, abs(a + e - 4.0 * (b + d) + 6.0 * c) / (max(100.0 * run.tolerance, 1e-8) * size))


def first_due(run: Run) -> tuple[float, float, float]:
    """Return the share of the first look at which a switch is due, or 2; and `_nearest` before it and there."""
    share, before, there = 2.0, math.inf, math.inf
    for look in range(LOOKS, 0, -1):
        for switch in range(run.switches):
            share = look * (1.0 / LOOKS) if run.seen[look * run.width + switch] < 0.0 else share
    if share <= 1.0:
        for switch in range(run.switches):
            old, new = 0.0, 0.0
            for look in range(1, LOOKS + 1):
                old = run.seen[(look - 1) * run.width + switch] if share * LOOKS == look else old
                new = run.seen[look * run.width + switch] if share * LOOKS == look else new
            run.watched[switch] = 0.0
            if new < 0.0:
                weight = run.watched[switch] = 1.0 / max(-new, old - new)
                before, there = min(before, old * weight), min(there, new * weight)
                run.immediate = run.immediate or old <= 3.0 * run.band[switch]
    return share, before, there


def _nearest(run: Run) -> tuple[float, bool]:
    """Return the least distance among the watched switches, each on its own scale, and whether any at all is due."""
    least, due = math.inf, False
    for switch in range(run.switches):
        found = distance(run, switch)
        least = min(least, found * run.watched[switch] if run.watched[switch] > 0.0 else math.inf)
        due = due or found < 0.0
    return least, due


def locate(run: Run, share: float, before: float, there: float) -> float:
    """Return the share of the step at which a switch is first due, and leave the latest look there."""
    low, high, last_s, last = share - 1.0 / LOOKS, share, share, there
    guess = low + max(0.0, before / (before - there)) / LOOKS
    # Relative to the way there, since a step may be far longer than a cycle.
    precision = max(0.04 * run.tolerance * min(guess, 0.25), 1e-14)
    guess += 0.5 * precision
    s, attempt = min(guess, high), 0.0
    while attempt >= 0.0:
        recall_unknowns(run)
        move_to(run, s)
        take_look(run)
        nearest, due = _nearest(run)
        low, high = low if due else s, s if due else high
        move = nearest * (last_s - s) / (nearest - last)
        if (due and abs(move) <= precision) or (s == high and high - low <= precision) or attempt > 200.0:
            attempt = -1.0
        else:
            # Secant steps, aimed just past the root; and halving, if they stray or take long.
            last_s, last, attempt = s, nearest, attempt + 1.0
            s += move + 0.5 * precision
            if not low < s < high or (attempt > 8.0 and math.floor(attempt / 2.0) < attempt / 2.0):
                s = high if high - low <= precision else (low + high) / 2.0
    run.immediate = run.immediate and s <= 10.0 * guess and share == 1.0 / LOOKS
    return s
