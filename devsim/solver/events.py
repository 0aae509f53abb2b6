"""Test and locate events. This file's text is compiled together with a model's functions.

`tests` [EVENTS, 4] holds what `conditions` gives, and `past` is 1 for an edge that has not yet fallen again.
"""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from devsim.solver.steps import drive_at, interpolate

    # Defined by the generated text in front of this one.
    given: Any = None
    EVENTS = TRIGGERS = inlined = conditions = given

WHEN, CROSSES, AFTER = range(3)
HOLDS, ALLOWED, MARGIN, DELAY = range(4)


@inlined
def _is_due(event: int, tests: Any, past: Any) -> bool:
    return TRIGGERS[event] != AFTER and tests[event, HOLDS] * tests[event, ALLOWED] > past[event]


@inlined
def first_due(tests: Any, past: Any) -> int:
    """Return the first event that is due, or else -1, having noted which edges are past."""
    for event in range(EVENTS):
        if _is_due(event, tests, past):
            return event
    for event in range(EVENTS):
        past[event] = tests[event, HOLDS] if TRIGGERS[event] == CROSSES else 0.0
    return -1


@inlined
def _margin(tests: Any, past: Any, watched: Any) -> tuple[float, int]:
    """Return the largest margin among the watched events, and the first event that is due, or -1."""
    margin, due = -math.inf, -1
    for event in range(EVENTS):
        margin = max(margin, tests[event, MARGIN] if watched[event] else -math.inf)
        due = event if due < 0 and _is_due(event, tests, past) else due
    return margin, due


@inlined
def locate(
    bracket: Any, step: Any, precision: float, y: Any, tests: Any, past: Any, watched: Any
) -> tuple[float, int]:
    """Return the share of the step at which an event is first due, late by `precision` at most, and the event.

    `tests` comes in as at the bracket's right end, where one is due. `step` is (t, h, drive, c, dense).
    """
    (low, high), (t, h, drive, c, dense) = bracket, step
    for event in range(EVENTS):
        watched[event] = _is_due(event, tests, past)
    margin_before, found = _margin(tests, past, watched)
    before, s = high, low
    for attempt in range(200):
        interpolate(dense, s, y)
        conditions(y, drive_at(drive, t + s * h), c, tests)
        margin, event = _margin(tests, past, watched)
        due = event >= 0
        low, high, found = (low, s, event) if due else (s, high, found)
        if high - low <= precision:
            break
        # Secant steps. Once they are tiny, a step just across the root closes the bracket.
        move = margin * (before - s) / (margin - margin_before)
        before, margin_before = s, margin
        s += move + (0.0 if abs(move) > precision / 2 else -0.4 * precision if due else 0.4 * precision)
        if not low < s < high or (attempt > 8 and attempt % 2):
            s = (low + high) / 2
    return high, found
