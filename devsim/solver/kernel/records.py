"""What is noted along a run: its trace, its cycles, and how far its states range."""

from __future__ import annotations

import math

from devsim.compiler.llvm.language import call
from devsim.solver.kernel.looks import LOOKS, three_looks
from devsim.solver.kernel.point import LEVEL
from devsim.solver.kernel.run import Run

# Cycles are tallied in two ways at once: from spike to spike, and from one rise of the voltage to the next.
BY_SPIKES, BY_RISES = 0, 4
_BEGAN, _LOWEST, _HIGHEST, _ENERGY = range(4)


def halfway(run: Run) -> float:
    return (run.steady_from + run.duration) / 2.0


def start_records(run: Run) -> None:
    for tally in (BY_SPIKES, BY_RISES):
        _start_cycle(run, tally, -math.inf)
    for i in range(run.moving - 1):
        for row in range(4):
            run.ranges[row * run.moving + i] = run.y[i]
    run.now[run.input + LEVEL] = math.inf
    run.milestone = (run.steady_from + halfway(run)) / 2.0 if run.counts_rises else math.inf


def note_point(run: Run, t: float) -> None:
    """Add the point in `now` to the trace."""
    width = 2 + run.size + run.shown
    if run.skipped <= 0.0 and run.rows == run.trace_room:  # full: keep every second row
        run.rows, run.stride, row = run.rows / 2.0, run.stride * 2.0, 0.0
        while row < run.rows:
            for column in range(width):
                run.trace[row * width + column] = run.trace[2.0 * row * width + column]
            row += 1.0
    if run.skipped <= 0.0:
        at = run.rows * width
        run.trace[at], run.trace[at + 1.0] = t, run.now[run.input]
        for i in range(run.size):
            run.trace[at + 2 + i] = run.now[i]
        call(run.outputs, run.now, run.out)
        for i in range(run.shown):
            run.trace[at + 2 + run.size + i] = run.out[i]
        run.rows, run.skipped = run.rows + 1.0, run.stride
    run.skipped -= 1.0


def note_probes(run: Run) -> None:
    """Take in the point in `now`."""
    call(run.probes, run.now, run.out)
    for i in range(run.probed):
        at = run.device * run.probed + i
        run.peaks[at] = max(run.peaks[at], run.out[i])
    if run.reads:
        run.readings[run.device * run.segment_count + run.segment] = run.out[0]


def note_voltage(run: Run, lowest: float, highest: float) -> None:
    run.peak_voltage = max(run.peak_voltage, -lowest, highest)
    for tally in (BY_SPIKES, BY_RISES):
        run.tallies[tally + _LOWEST] = min(run.tallies[tally + _LOWEST], lowest)
        run.tallies[tally + _HIGHEST] = max(run.tallies[tally + _HIGHEST], highest)


def note_step(run: Run, share: float) -> None:
    """Take in a step as far as `share`, where `now` and the latest look are."""
    lowest = highest = run.values[run.width - 1]
    for middle in range(1, LOOKS):
        a, b, c = three_looks(run, run.width - 1, middle)
        if middle < share * LOOKS:
            lowest, highest = min(lowest, b), max(highest, b)
        bend = a - 2.0 * b + c
        if abs(c - a) < 2.0 * abs(bend):  # a crest or a trough between the looks
            place = middle + (a - c) / (2.0 * bend)
            nearest = min(max(math.floor(place + 0.5), 1.0), LOOKS - 1.0)
            if nearest == middle and place < share * LOOKS:
                vertex = b - (c - a) * (c - a) / (8.0 * bend)
                lowest, highest = min(lowest, vertex), max(highest, vertex)
    note_voltage(run, lowest, highest)
    drawn = run.now[run.moving - 1]
    run.total_energy, run.turnover = run.total_energy + drawn, run.turnover + abs(drawn)
    for tally in (BY_SPIKES, BY_RISES):
        run.tallies[tally + _ENERGY] += drawn
    n, ranges, late = run.moving, run.ranges, run.reached >= 0.9 * run.duration
    for i in range(n - 1):
        value = run.now[i]
        ranges[i], ranges[n + i] = min(ranges[i], value), max(ranges[n + i], value)
        ranges[2 * n + i] = min(ranges[2 * n + i], value) if late else value
        ranges[3 * n + i] = max(ranges[3 * n + i], value) if late else value


def is_unsettled(run: Run) -> bool:
    n, ranges, moved = run.moving, run.ranges, False
    for i in range(n - 1):
        moved = moved or ranges[3 * n + i] - ranges[2 * n + i] > 1e-3 * (ranges[n + i] - ranges[i])
    return moved


def pass_milestone(run: Run) -> None:
    """If no spike fires in the second quarter, the level midway through its voltages counts cycles instead."""
    if run.spikes_then < 0.0:
        _start_cycle(run, BY_RISES, -math.inf)
        run.milestone, run.spikes_then = halfway(run), run.spikes
    else:
        lowest, highest = run.tallies[BY_RISES + _LOWEST], run.tallies[BY_RISES + _HIGHEST]
        level, run.milestone = (lowest + highest) / 2.0, math.inf
        run.ripple = max(1e-4 * abs(level), 100.0 * run.tolerance * run.peak_voltage)  # not the steps' own
        if run.spikes == run.spikes_then and highest - lowest > run.ripple:
            run.now[run.input + LEVEL], run.past[run.events - 1] = level, 1.0


def note_firing(run: Run, event: int) -> None:
    if run.firing_room > 0 and run.logs[event] >= 0:
        log = run.device * run.logged + run.logs[event]
        count = run.firing_counts[log]
        place = count - run.firing_room * math.floor(count / run.firing_room)
        run.firing_times[log * run.firing_room + place], run.firing_counts[log] = run.reached, count + 1.0


def note_spike(run: Run) -> None:
    if run.stairs:
        run.counts[run.device * run.segment_count + run.segment] += 1.0
    run.spikes, run.now[run.input + LEVEL] = run.spikes + 1.0, math.inf
    _end_cycle(run, BY_SPIKES)


def note_rise(run: Run) -> None:
    if run.tallies[BY_RISES + _HIGHEST] - run.tallies[BY_RISES + _LOWEST] > run.ripple:
        _end_cycle(run, BY_RISES)


def _start_cycle(run: Run, tally: int, t: float) -> None:
    run.tallies[tally + _BEGAN], run.tallies[tally + _ENERGY] = t, 0.0
    run.tallies[tally + _LOWEST], run.tallies[tally + _HIGHEST] = math.inf, -math.inf


def _end_cycle(run: Run, tally: int) -> None:
    began, drawn = run.tallies[tally + _BEGAN], run.tallies[tally + _ENERGY]
    lowest, highest = run.tallies[tally + _LOWEST], run.tallies[tally + _HIGHEST]
    if began >= run.steady_from:
        period, swing, spikeless = run.reached - began, highest - lowest, 1.0 if tally == BY_RISES else 0.0
        if run.cycles == 0.0 or run.begin < halfway(run) or run.spikeless != spikeless:
            run.cycles, run.begin, run.shrinking, run.spikeless = 0.0, began, 1.0, spikeless
            run.first_period, run.first_swing = period, swing
            run.energy = run.total_swing = run.longest_period = run.squares = run.unlike = 0.0
        else:
            run.shrinking = run.shrinking if swing < run.last_swing else 0.0
            run.unlike = max(
                run.unlike, abs(period / run.last_period - 1.0), abs(swing / run.last_swing - 1.0)
            )
        if run.kept_cycles > 0 and began >= halfway(run):
            place = run.cycles - run.kept_cycles * math.floor(run.cycles / run.kept_cycles)
            at, kept = 4.0 * (place * run.devices + run.device), run.latest_cycles
            kept[at], kept[at + 1.0], kept[at + 2.0], kept[at + 3.0] = period, lowest, highest, drawn
        run.cycles, run.energy, run.total_swing = (
            run.cycles + 1.0,
            run.energy + drawn,
            run.total_swing + swing,
        )
        run.end, run.last_period, run.last_swing = run.reached, period, swing
        run.longest_period = max(run.longest_period, period)
        run.squares += (period - run.first_period) * (period - run.first_period)
    run.last_turnover, run.turnover = run.turnover, 0.0
    _start_cycle(run, tally, run.reached)
