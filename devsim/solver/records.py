"""What is noted along a run: its trace and its cycles. This file's text is compiled with a model's functions."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    # Defined by the generated text in front of this one.
    given: Any = None
    SIZE = compiled = inlined = given


@compiled
def _next_row(trace: Any, summary: Any) -> int:
    """Return the row for the next point, or -1 to drop it."""
    if summary.rows == len(trace):  # full: keep every second row
        summary.rows, summary.stride = summary.rows // 2, summary.stride * 2
        for row in range(summary.rows):
            for column in range(SIZE + 2):
                trace[row, column] = trace[2 * row, column]
    summary.points += 1
    if (summary.points - 1) % summary.stride:
        return -1
    summary.rows += 1
    return summary.rows - 1


@inlined
def note_point(t: float, x: float, y: Any, trace: Any, summary: Any) -> None:
    row = _next_row(trace, summary) if len(trace) else -1
    if row >= 0:
        trace[row, 0], trace[row, 1] = t, x
        for i in range(SIZE):
            trace[row, 2 + i] = y[i]


@inlined
def note_cycle(begin: float, end: float, energy: float, swing: float, half: float, summary: Any) -> None:
    period = end - begin
    if summary.cycles == 0 or summary.begin < half:
        summary.cycles, summary.begin, summary.shrinking = 0, begin, 1
        summary.first_period, summary.first_swing = period, swing
        summary.energy = summary.total_swing = summary.longest_period = 0.0
    elif swing >= summary.last_swing:
        summary.shrinking = 0
    summary.cycles += 1
    summary.energy += energy
    summary.total_swing += swing
    summary.end, summary.last_period, summary.last_swing = end, period, swing
    summary.longest_period = max(summary.longest_period, period)
