"""How large a model's variables are, from its equations alone.

A circuit simulator's tolerances suit volts, so a charge of 1e-9 C or a gap of 1e-9 m must be scaled to about 1.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Mapping

import numpy as np

from devsim.physics.expression import (
    COMPARISONS,
    ONE,
    Node,
    evaluate,
    evaluator,
    in_order,
    symbol,
    symbols_in,
)
from devsim.physics.functions import FUNCTIONS
from devsim.physics.model import Model

_TRIALS = 1.1 * 10.0 ** np.arange(-60.0, 61.0)
_USUAL = {"A": 1e-4}  # of a drive, if no parameter has its unit


def power_of_ten(size: float) -> float:
    """Return the nearest; or 1, for a size that needs no scaling or is not known."""
    return 1.0 if not 0 < size < math.inf or 0.02 < size < 1e3 else float(f"1e{round(math.log10(size))}")


def _compared_terms(model: Model) -> Iterator[tuple[Node, Node]]:
    """Yield the pairs that are added, compared or assigned to each other. A function's argument stands against 1."""
    roots = [*model.derivatives.values(), *model.residuals, *map(symbol, model.quantities)]
    roots += [each for event in model.events.values() for each in (event.condition, event.gate)]
    for node in in_order(map(model.inline, roots)):
        if node.op in ("add", "sub", "min", "max", *COMPARISONS):
            yield node.args[0], node.args[1]
        elif node.op in FUNCTIONS and FUNCTIONS[node.op].units == "plain":
            yield node.args[0], ONE
    for name, state in {**model.states, **model.unknowns}.items():
        yield symbol(name), model.inline(state.start)
    for event in model.events.values():
        yield from ((symbol(name), new) for name, new in model.after_event(event).items())
    if "voltage" in model.outputs:
        yield model.inline(model.outputs["voltage"]), ONE


def sizes_of(model: Model, values: Mapping[str, float]) -> dict[str, float]:
    """Return for each state and unknown the middle one of the sizes at which two of its compared terms are equal."""
    variables = {**model.states, **model.unknowns}
    alike = [abs(v) for n, v in values.items() if v and model.parameters[n].unit == model.input_unit]
    known = {**values, model.input: max(alike, default=_USUAL.get(model.input_unit, 1.0))}
    known |= {model.terminals.heat: 0.0} if model.terminals else {}
    known |= {name: float(evaluate(model.inline(each.start), values)) for name, each in variables.items()}
    pairs: dict[str, list[Node]] = {name: [] for name, each in variables.items() if not each.values}
    for pair in dict.fromkeys(_compared_terms(model)):
        for name in pairs.keys() & symbols_in(*pair):
            pairs[name] += pair
    sides = {name: evaluator(nodes) for name, nodes in pairs.items()}
    for name in [*pairs, *reversed(pairs)]:  # twice, since one's size may rest on another's
        found = sides[name](known | {name: _TRIALS})
        balances: list[float] = []
        for first, second in zip(found[::2], found[1::2], strict=True):
            less, more = (test(abs(first), abs(second)) & (_TRIALS > 0) for test in (np.less, np.greater))
            balances += _TRIALS[1:][(less[:-1] & more[1:]) | (more[:-1] & less[1:])][:1].tolist()
        known[name] = statistics.median_low(balances) / 3 if balances else known[name]
    return {name: power_of_ten(abs(known[name])) if name in pairs else 1.0 for name in variables}
