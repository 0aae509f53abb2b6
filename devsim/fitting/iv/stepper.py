"""A source meter for a search: thousands of sweeps a second, to about a thousandth of the current.

Results never come from it. They come from `analysis.source_meter`, which is some hundred times slower.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from devsim.compiler.adjoint import gradient
from devsim.compiler.llvm.expressions import functions_text
from devsim.compiler.llvm.jit import Library, object_code
from devsim.compiler.llvm.launch import launch
from devsim.fitting.iv import kernel
from devsim.physics.expression import ZERO, Node, apply, evaluator, substitute, symbol, where
from devsim.physics.model import Model
from devsim.solver.equations import TRIGGERS, numbered

_LEVEL, _LOAD, _TOP, _HIGH, _LOW = "#level", "#load", "#top", "#high", "#low"
_NO_LIMIT = 1e30


@dataclass(frozen=True)
class Program:
    """What a source does, in SI. It goes from row to row in straight lines, and comes to the first from 0."""

    seconds: np.ndarray  # on the way to each row
    levels: np.ndarray
    loads: np.ndarray  # the source's own resistance, or a current source's conductance
    limits: tuple[float, float]  # sizes of the compliance at positive and at negative levels; inf for none

    def divided(self, parts: int) -> Program:
        """Return it with `parts` rows for each but the first."""
        if parts == 1:
            return self
        rows = np.arange(len(self.levels))
        levels, loads = (
            np.interp(np.arange(rows[-1] * parts + 1) / parts, rows, each)
            for each in (self.levels, self.loads)
        )
        seconds = np.append(self.seconds[0], np.repeat(self.seconds[1:] / parts, parts))
        return replace(self, seconds=seconds, levels=levels, loads=loads)


class Stepped(NamedTuple):
    """Each is [devices, rows], and NaN from a failure on. The last three are of the way to a row."""

    forced: np.ndarray
    response: np.ndarray
    mean: np.ndarray  # of ln(response / level)
    jumped: np.ndarray  # how much of that logarithm's change was sheer
    moment: np.ndarray  # the same, times the share of the way at which it came


def _source_equation(forced: Node, free: Node) -> Node:
    """Each term rises with the voltage, so their median has one root."""
    top = 4 * symbol(_TOP)
    wanted = forced + symbol(_LOAD) * free - symbol(_LEVEL)
    return apply(
        "max", top / symbol(_HIGH) * free - top, apply("min", wanted, top / symbol(_LOW) * free + top)
    )


def _log_ratio(upper: Node, lower: Node) -> Node:
    return apply("log", (apply("abs", upper) + 1e-100) / (apply("abs", lower) + 1e-100))


class Stepper:
    """`device` has terminals, and `source` is "voltage" or "current"."""

    def __init__(self, device: Model, source: str) -> None:
        assert device.terminals
        unheated = {device.terminals.heat: ZERO} if device.terminals.heat else {}

        def inline(node: Node) -> Node:
            return substitute(device.inline(node), unheated)

        voltage, current = symbol(device.input), inline(symbol(device.terminals.current))
        solved = [*device.derivatives, *device.unknowns, device.input]
        layout = [*solved, *(name for name in device.states if name not in solved)]
        rows = [inline(each) for each in (*device.derivatives.values(), *device.residuals)]
        forced, response = (voltage, current) if source == "voltage" else (current, voltage)
        rows.append(_source_equation(forced, response))
        slopes = [gradient(row, solved) for row in rows]
        shown = [forced, response, _log_ratio(current, voltage), _log_ratio(response, symbol(_LEVEL))]
        awaited = {event.source for event in device.events.values()}
        events = {name: event for name, event in device.events.items() if event.actions or name in awaited}
        tests = []
        for event in events.values():
            after = device.after_event(event)
            tests += [where(event.condition, 1, 0), where(event.gate, 1, 0), event.delay]
            tests += [after.get(name, symbol(name)) for name in layout]
        jacobian = [row.get(name, ZERO) for row in slopes for name in solved]
        functions, coefficients = numbered(
            {"equations": [*rows, *jacobian, *shown], "tests": [*map(inline, tests)]},
            [*layout, _LEVEL, _LOAD],
        )
        variables = {**device.states, **device.unknowns}
        starts = [inline(variables[name].start) if name in variables else ZERO for name in layout]
        self._given = evaluator([*starts, *coefficients])
        self._library = Library(object_code(functions_text(list(functions.values()), 1), optimise=True))
        self._shape = {
            **{name: self._library.address(f"f{k}") for k, name in enumerate(functions)},
            "moving": len(device.derivatives),
            "solved": len(solved),
            "size": len(layout),
            "coefficients": len(coefficients),
            "events": len(events),
        }
        plain = [name in variables and variables[name].unit == "1" for name in solved]
        self._tables = {
            "triggers": np.array([TRIGGERS.index(event.trigger) for event in events.values()], np.int64),
            "sources": np.array(
                [[*events].index(e.source) if e.source else -1 for e in events.values()], np.int64
            ),
            "floors": np.where(plain, kernel.PLAIN_FLOOR, 1e-40),
        }
        self._room = 8 + len(layout) + len(coefficients) + max(map(len, functions.values()))

    def run(self, values: Mapping[str, Any], program: Program, tolerance: float = 1e-8) -> Stepped:
        """Each value is a number, or an array with one for each device."""
        top = float(np.abs(program.levels).max())
        high, low = np.minimum(program.limits, _NO_LIMIT)
        columns = self._given({**values, _TOP: top, _HIGH: high, _LOW: low})
        given = np.empty((max(np.size(value) for value in values.values()), len(columns)))
        for place, column in enumerate(columns):
            given[:, place] = column
        levels = np.where(program.levels == 0, 1e-12 * top, program.levels)  # where G would be 0/0
        arrays = self._tables | {
            "program": np.column_stack([program.seconds, levels, program.loads]),
            "given": given,
            "readings": np.full((len(given), len(levels), kernel.COLUMNS), np.nan),
        }
        fields = self._shape | {"devices": len(given), "rows": len(levels), "tolerance": tolerance}
        launch(kernel.sweep, 1, self._room, **fields, **arrays)
        return Stepped(*np.moveaxis(arrays["readings"], 2, 0))


@functools.lru_cache(maxsize=64)
def stepper_of(device: Model, source: str) -> Stepper:
    return Stepper(device, source)
