"""The solver's loop: adaptive steps, cut short at events.

This file's text is compiled together with a model's functions, `steps`, `events` and `records`.
"""

import math
from typing import TYPE_CHECKING, Any

from numba import njit

from devsim.solver import stack
from devsim.solver.summary import CHATTER, FINISHED, RUNAWAY, TOO_LONG

if TYPE_CHECKING:
    from devsim.solver.events import ALLOWED, CROSSES, DELAY, HOLDS, first_due, locate
    from devsim.solver.records import note_cycle, note_point
    from devsim.solver.steps import WIDER, drive_at, explicit_step, fastest_rate, interpolate, stiff_step

    # Defined by the generated text in front of this one.
    given: Any = None
    SIZE = MOVING = ENERGY = EVENTS = SPIKE = TRIGGERS = SOURCES = OPTIONS = inlined = given
    rates = jacobian = observe = conditions = act = given

_LOOKS = 4  # at events and the voltage, in each step
_FLOOR = 1e-4  # a state is controlled relative to itself, down to this share of the largest it has been
_MAX_EVENTS_AT_ONCE = 1000
_EVER, _LATELY = 0, 2  # rows of `ranges`: the lowest value, and after it the highest


@inlined
def _next_event(t: float, tests: Any, past: Any, timers: Any) -> int:
    event = first_due(tests, past)
    for timed in range(EVENTS):
        if SOURCES[timed] >= 0 and timers[timed] <= t and (event < 0 or timed < event):
            if tests[timed, ALLOWED]:
                event = timed
            else:
                timers[timed] = math.inf
    return event


@inlined
def _widen(ranges: Any, y: Any, late: bool) -> None:
    for i in range(ENERGY):
        ranges[_EVER, i], ranges[_EVER + 1, i] = min(ranges[_EVER, i], y[i]), max(ranges[_EVER + 1, i], y[i])
        ranges[_LATELY, i] = min(ranges[_LATELY, i], y[i]) if late else y[i]
        ranges[_LATELY + 1, i] = max(ranges[_LATELY + 1, i], y[i]) if late else y[i]


@inlined
def _integrate(
    state: Any, c: Any, gain: float, run: Any, trace: Any, spikes: Any, stairs: Any, summary: Any
) -> None:
    segments, sine, steady_from, duration, tolerance, max_steps = run
    levels, counts = stairs
    y, end = stack.vector(SIZE), stack.vector(SIZE)
    k, dense = stack.matrix(7, MOVING), stack.matrix(5, MOVING)
    slopes = stack.matrix(MOVING, WIDER)
    sizes, ranges = stack.vector(MOVING), stack.matrix(4, MOVING)
    tests, past = stack.matrix(EVENTS, 4), stack.vector(EVENTS)
    timers, watched = stack.vector(EVENTS), stack.vector(EVENTS)
    steps_after = stack.vector(EVENTS)  # the size that suited after each event
    for i in range(SIZE):
        y[i] = state[i]
    for i in range(ENERGY):
        ranges[_EVER, i] = ranges[_EVER + 1, i] = y[i]
    conditions(y, 0.0, c, tests)
    for event in range(EVENTS):
        past[event], timers[event] = tests[event, HOLDS] if TRIGGERS[event] == CROSSES else 0.0, math.inf

    t, h, quiet_since, half = 0.0, duration * 1e-9, 0.0, (steady_from + duration) / 2
    # Long steps could stride over a sine's crests, and would leave the trace too thin to draw.
    longest = min(duration / 100, 0.5 / sine[1] if sine[0] else math.inf)
    cycle_began, energy_then, lowest, highest = -math.inf, 0.0, math.inf, -math.inf
    level, voltage_then, time_then = math.nan, math.nan, 0.0  # for counting cycles without a spike event
    segment = burst = steps = 0
    located = -1
    status, fresh, stiff, changed, summary.stride = FINISHED, -1, False, True, 1

    while True:
        while segment + 1 < len(segments) and segments[segment + 1, 0] <= t:
            segment, changed = segment + 1, True
        start, value, slope = segments[segment, 0], segments[segment, 1], segments[segment, 2]
        value = levels[segment] if len(levels) else value
        drive = (start, gain * value, gain * slope, gain * sine[0], sine[1])
        x = drive_at(drive, t)
        while changed and burst <= _MAX_EVENTS_AT_ONCE:
            note_point(t, x, y, trace, summary)
            voltage = observe(y, x, c)
            lowest, highest = min(lowest, voltage), max(highest, voltage)
            conditions(y, x, c, tests)
            event = _next_event(t, tests, past, timers)
            # Tested again, a located event can fall a rounding short, and would be found for ever.
            event, located = located if event < 0 else event, -1
            if event < 0:
                break
            burst, quiet_since = (burst + 1, quiet_since) if t - quiet_since <= 1e-9 * duration else (0, t)
            summary.event, fresh, h = event, event, steps_after[event] or h
            for other in range(EVENTS):
                if other == event:
                    timers[other], past[other] = math.inf, 1.0 if TRIGGERS[other] == CROSSES else 0.0
                if SOURCES[other] == event:
                    timers[other] = t + tests[other, DELAY]
            if event == SPIKE:
                if summary.spikes < len(spikes):
                    spikes[summary.spikes] = t
                summary.spikes += 1
                if len(counts):
                    counts[segment] += 1
                if cycle_began >= steady_from:
                    note_cycle(cycle_began, t, y[ENERGY] - energy_then, highest - lowest, half, summary)
                cycle_began, energy_then, lowest, highest = t, y[ENERGY], math.inf, -math.inf
            act(event, y, x, c)
        if burst > _MAX_EVENTS_AT_ONCE or steps >= max_steps or t >= duration:
            status = CHATTER if burst > _MAX_EVENTS_AT_ONCE else FINISHED if t >= duration else TOO_LONG
            break
        if changed:
            rates(y, x, c, k, 0)

        stop = min(duration, segments[segment + 1, 0]) if segment + 1 < len(segments) else duration
        for event in range(EVENTS):
            stop = min(stop, timers[event]) if SOURCES[event] >= 0 else stop
        h = min(h, longest)
        span, steps, changed = min(h, stop - t), steps + 1, False
        for i in range(ENERGY):
            sizes[i] = max(_FLOOR * max(-ranges[_EVER, i], ranges[_EVER + 1, i]), abs(y[i]))
            # A state that has only ever been 0 gives no scale, so its first tiny step goes unjudged.
            if sizes[i] == 0 and span <= 1e-12 * duration:
                sizes[i] = math.inf
        for i in range(MOVING, SIZE):
            end[i] = y[i]
        if stiff:
            error = stiff_step(y, t, span, drive, c, sizes, k, end, dense, slopes) / tolerance
        else:
            error = explicit_step(y, t, span, drive, c, sizes, k, end, dense) / tolerance
        # A fourth root lies between the two methods' ideal ones, and costs far less than a power.
        growth = min(max(0.85 / math.sqrt(math.sqrt(error)), 0.1), 5.0)
        h = max(span * growth, h) if error <= 1 and span < h else span * growth
        if steps % 16 == 0:
            jacobian(y, x, c, slopes)
            stiff = span * fastest_rate(slopes) > (0.3 if stiff else 2.0)
        if error > 1:
            if h < 1e-30 * duration:
                status = RUNAWAY
                break
            continue
        if fresh >= 0:
            steps_after[fresh], fresh = h, -1

        reached = 1.0
        for look in range(1, _LOOKS + 1):
            s = look / _LOOKS
            now = t + s * span
            interpolate(dense, s, y)
            x = drive_at(drive, now)
            conditions(y, x, c, tests)
            if first_due(tests, past) >= 0:
                reached, changed = s, True
                break
            note_point(now, x, y, trace, summary)
            voltage = observe(y, x, c)
            lowest, highest = min(lowest, voltage), max(highest, voltage)
            if SPIKE == EVENTS:
                # A cycle is a rise through the level that was midway in the second quarter of the run.
                if now < (steady_from + half) / 2:
                    lowest = highest = voltage
                elif now < half:
                    level = (lowest + highest) / 2
                elif voltage_then < level <= voltage and highest - lowest > 1e-4 * abs(level):
                    rise = now - (now - time_then) * (voltage - level) / (voltage - voltage_then)
                    if cycle_began >= half:
                        note_cycle(cycle_began, rise, math.nan, highest - lowest, half, summary)
                    cycle_began, lowest, highest = rise, voltage, voltage
                voltage_then, time_then = voltage, now
        if changed:
            bracket, step = (reached - 1 / _LOOKS, reached), (t, span, drive, c, dense)
            reached, located = locate(bracket, step, max(tolerance / 100, 1e-14), y, tests, past, watched)
            interpolate(dense, reached, y)
        if reached == 1 and span == stop - t:
            t, changed = stop, True
        else:
            t += reached * span
        _widen(ranges, y, t >= 0.9 * duration)
        for i in range(MOVING):
            k[0, i] = k[6, i]

    summary.status, summary.reached = status, t
    for i in range(ENERGY):
        moved = ranges[_LATELY + 1, i] - ranges[_LATELY, i]
        summary.unsettled |= moved > 1e-3 * (ranges[_EVER + 1, i] - ranges[_EVER, i])
    for i in range(SIZE):
        state[i] = y[i]


@njit(cache=True, nogil=True, **OPTIONS)
def integrate(
    states: Any,
    coefficients: Any,
    gains: Any,
    run: Any,
    trace: Any,
    spikes: Any,
    stairs: Any,
    summaries: Any,
    stop: Any,
) -> None:
    """Advance each row of `states` in place, with its own coefficients and gain on the drive, until `stop[0]`.

    `run` is (segments, sine, the time from which cycles count, duration, tolerance, most steps). For a single
    row, `trace` takes rows of (time, drive, state) and `spikes` takes times; otherwise both are empty.
    `stairs` is two tables [rows, segments or 0]: values in place of the segments' own, and the spikes in each.
    """
    for row in range(len(states)):
        if not stop[0]:
            own = (stairs[0][row], stairs[1][row])
            _integrate(states[row], coefficients[row], gains[row], run, trace, spikes, own, summaries[row])
