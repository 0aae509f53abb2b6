"""The solver's loop: adaptive steps, located events, and what is recorded on the way.

This file's text is compiled together with a model's functions and with `steps`.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import njit

if TYPE_CHECKING:
    from devsim.solver.steps import drive_at, explicit_step, fastest_rate, interpolate, stiff_step

    # Defined by the generated text in front of this one.
    given: Any = None
    SIZE = EVENTS = SPIKE = TRIGGERS = SOURCES = compiled = rates = jacobian = observe = conditions = act = (
        given
    )

FINISHED, CHATTER, RUNAWAY, TOO_LONG = range(4)
_WHEN, _CROSSES, _AFTER = range(3)
_HOLDS, _ALLOWED, _MARGIN, _DELAY = range(4)  # what `conditions` gives for each event
_LOOKS = 4  # at events and the voltage, in each step
_MOST_EVENTS_AT_ONCE = 1000


@compiled
def _is_due(event: int, tests: Any, past: Any) -> bool:
    return TRIGGERS[event] != _AFTER and tests[event, _HOLDS] * tests[event, _ALLOWED] > past[event]


@compiled
def _first_due(tests: Any, past: Any) -> int:
    """Return the first event that is due, or else -1, having noted which edges are past."""
    for event in range(EVENTS):
        if _is_due(event, tests, past):
            return event
    for event in range(EVENTS):
        past[event] = tests[event, _HOLDS] if TRIGGERS[event] == _CROSSES else 0.0
    return -1


@compiled
def _locate(
    low: float, high: float, t: float, h: float, drive: Any, c: Any, dense: Any, y: Any, tests: Any, past: Any
) -> float:
    """Return the earliest share of the step, between `low` and `high`, at which an event is due."""
    for event in range(EVENTS):
        left, margins, side = low, np.zeros(2), -1
        for which, s in enumerate((low, high)):
            interpolate(dense, s, y)
            conditions(y, drive_at(drive, t + s * h), c, tests)
            margins[which] = tests[event, _MARGIN]
        # The Illinois method, on a bracket whose right end is always due.
        for attempt in range(200 if _is_due(event, tests, past) else 0):
            if high - left < 1e-11:
                break
            share = margins[0] / (margins[0] - margins[1])
            share = min(max(share, 1e-4), 1 - 1e-4) if 0 <= share <= 1 and attempt < 100 else 0.5
            s = left + share * (high - left)
            interpolate(dense, s, y)
            conditions(y, drive_at(drive, t + s * h), c, tests)
            due = int(_is_due(event, tests, past))
            left, high = (left, s) if due else (s, high)
            margins[due] = tests[event, _MARGIN]
            if due == side:
                margins[1 - due] /= 2
            side = due
    return high


@compiled
def _with_room(table: Any, rows: int) -> Any:
    if rows < len(table):
        return table
    larger = np.empty((2 * rows, table.shape[1]))
    for row in range(rows):
        for column in range(table.shape[1]):
            larger[row, column] = table[row, column]
    return larger


@compiled
def _record(t: float, x: float, y: Any, c: Any, trace: Any, counts: Any, swing: Any) -> None:
    """Note one point. `counts` is (rows, points seen, points for each row); `swing` is (now, lowest, highest)."""
    observe(y, x, c, swing)
    swing[1], swing[2] = min(swing[1], swing[0]), max(swing[2], swing[0])
    if counts[0] == len(trace):  # full: keep every second row
        counts[0], counts[2] = counts[0] // 2, counts[2] * 2
        for row in range(counts[0]):
            for column in range(SIZE + 2):
                trace[row, column] = trace[2 * row, column]
    if counts[1] % counts[2] == 0:
        trace[counts[0], 0], trace[counts[0], 1] = t, x
        for i in range(SIZE):
            trace[counts[0], 2 + i] = y[i]
        counts[0] += 1
    counts[1] += 1


@njit(cache=True, nogil=True, error_model="numpy")
def integrate(
    y: Any, c: Any, segments: Any, sine: Any, duration: float, tolerance: float, most_steps: int, trace: Any
) -> Any:
    """Advance `y` in place, filling `trace` with rows of (time, drive, y).

    `segments` has rows of (start, value, slope). Returns a status, the time reached, the last event,
    the counts of `_record`, and a row for each spike: time, energy so far, lowest and highest voltage since the last.
    """
    k, dense, slopes, work = (
        np.zeros((7, SIZE)),
        np.zeros((5, SIZE)),
        np.zeros((SIZE, SIZE + 1)),
        np.zeros((SIZE, SIZE + 1)),
    )
    end, sizes, swing = np.zeros(SIZE), np.zeros(SIZE), np.zeros(3)
    tests, past, timers = np.zeros((EVENTS, 4)), np.zeros(EVENTS), np.full(EVENTS, math.inf)
    counts, spikes = np.zeros(3, np.int64), np.empty((64, 4))
    counts[2], swing[1], swing[2] = 1, math.inf, -math.inf
    conditions(y, 0.0, c, tests)
    for event in range(EVENTS):
        past[event] = tests[event, _HOLDS] if TRIGGERS[event] == _CROSSES else 0.0
    t, h, quiet_since = 0.0, duration * 1e-9, 0.0
    segment = spike_count = burst = steps = 0
    status, last, stiff, changed = FINISHED, -1, False, True

    while True:
        while segment + 1 < len(segments) and segments[segment + 1, 0] <= t:
            segment, changed = segment + 1, True
        drive = (segments[segment, 0], segments[segment, 1], segments[segment, 2], sine[0], sine[1])
        x = drive_at(drive, t)
        while changed and burst <= _MOST_EVENTS_AT_ONCE:
            _record(t, x, y, c, trace, counts, swing)
            conditions(y, x, c, tests)
            event = _first_due(tests, past)
            for timed in range(EVENTS):
                if timers[timed] <= t and (event < 0 or timed < event):
                    if tests[timed, _ALLOWED]:
                        event = timed
                    else:
                        timers[timed] = math.inf
            if event < 0:
                break
            burst, quiet_since = (burst + 1, quiet_since) if t - quiet_since <= 1e-9 * duration else (0, t)
            last, timers[event] = event, math.inf
            past[event] = 1.0 if TRIGGERS[event] == _CROSSES else 0.0
            for follower in range(EVENTS):
                if SOURCES[follower] == event:
                    timers[follower] = t + tests[follower, _DELAY]
            if event == SPIKE:
                spikes = _with_room(spikes, spike_count)
                for column, value in enumerate((t, y[SIZE - 1], swing[1], swing[2])):
                    spikes[spike_count, column] = value
                spike_count, swing[1], swing[2] = spike_count + 1, math.inf, -math.inf
            act(event, y, x, c)
        if burst > _MOST_EVENTS_AT_ONCE or steps >= most_steps or t >= duration:
            status = CHATTER if burst > _MOST_EVENTS_AT_ONCE else FINISHED if t >= duration else TOO_LONG
            break
        if changed:
            rates(y, x, c, k[0])

        stop = min(duration, segments[segment + 1, 0]) if segment + 1 < len(segments) else duration
        for event in range(EVENTS):
            stop = min(stop, timers[event])
        # Long steps could stride over a sine's crests, and would leave the trace too thin to draw.
        h = min(h, duration / 100, 0.5 / sine[1] if sine[0] else math.inf)
        span, steps, changed = min(h, stop - t), steps + 1, False
        for i in range(SIZE):
            # A state that has only ever been 0 gives no scale, so its first tiny step goes unjudged.
            sizes[i] = max(sizes[i] if sizes[i] < math.inf else 0.0, abs(y[i]))
            if i == SIZE - 1 or (sizes[i] == 0 and span <= 1e-12 * duration):
                sizes[i] = math.inf
        if stiff:
            error = stiff_step(y, t, span, drive, c, sizes, k, end, dense, slopes, work) / tolerance
        else:
            error = explicit_step(y, t, span, drive, c, sizes, k, end, dense) / tolerance
        growth = min(max(0.9 * max(error, 1e-10) ** (-1 / 3 if stiff else -1 / 5), 0.1), 5.0)
        h = max(span * growth, h) if error <= 1 and span < h else span * growth
        if steps % 16 == 0:
            jacobian(y, x, c, slopes)
            stiff = span * fastest_rate(slopes) > (0.3 if stiff else 2.0)
        if error > 1:
            if h < 1e-30 * duration:
                status = RUNAWAY
                break
            continue

        reached = 1.0
        for look in range(1, _LOOKS + 1):
            s = look / _LOOKS
            interpolate(dense, s, y)
            conditions(y, drive_at(drive, t + s * span), c, tests)
            if _first_due(tests, past) >= 0:
                reached = _locate(s - 1 / _LOOKS, s, t, span, drive, c, dense, y, tests, past)
                interpolate(dense, reached, y)
                changed = True
                break
            _record(t + s * span, drive_at(drive, t + s * span), y, c, trace, counts, swing)
        if reached == 1 and span == stop - t:
            t, changed = stop, True
        else:
            t += reached * span
        for i in range(SIZE):
            k[0, i] = k[6, i]
    return status, t, last, counts, spikes[:spike_count]
