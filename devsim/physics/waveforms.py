"""Sources that change by themselves, as equations of a clock. They mean what the drives of these names do."""

from __future__ import annotations

import math

from devsim.physics.expression import Node, apply, where

FORMS = {
    "step": ("from", "to", "time"),
    "pulse": ("low", "high", "width", "period"),
    "triangle": ("low", "high", "period"),
    "sine": ("offset", "amplitude", "frequency"),
}
TIMING_UNITS = {"time": "s", "width": "s", "period": "s", "frequency": "Hz"}


def waveform(form: str, numbers: list[Node], clock: Node) -> Node:
    """If the form has a period, the clock goes back to 0 after each. Before it starts, it is at its first number."""
    first, second, third, *_ = numbers
    if form == "sine":
        return first + second * apply("sin", 2 * math.pi * third * clock)
    if form == "triangle":
        return second - (second - first) * apply("abs", 1 - 2 * clock / third)
    return where(apply("lt", clock, third), *((first, second) if form == "step" else (second, first)))
