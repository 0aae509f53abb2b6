"""Implicit equations: Newton's method for a model's unknowns, and their slopes, as expressions.

A backend only has to repeat one iteration until it is done.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from devsim.compiler.adjoint import gradient
from devsim.physics.expression import (
    ONE,
    TRUE,
    ZERO,
    Node,
    apply,
    in_order,
    number,
    symbol,
    symbols_in,
    where,
)
from devsim.physics.functions import FUNCTIONS

MAX_ITERATIONS = 300  # far up an exponential, an iteration gains only one e-fold
_PIVOTED = 4  # larger systems keep their pivots, as the rows of a circuit allow
_LEAPS, _WORSENING = 20, 1e4  # see `_with_leaps`

Row = dict[str, Node]  # the entries that are not always 0, by name


@dataclass(frozen=True)
class Newton:
    """Set the symbols of `first`; then set those of `following`, all at once, up to the iteration that is `done`.

    `following` holds the unknowns, which come in as the last solution, and the search's own memory.
    """

    first: dict[str, Node]
    following: dict[str, Node]
    done: Node  # of the values before the iteration


def coupled_groups(
    residuals: Sequence[Node], unknowns: Collection[str]
) -> list[tuple[list[str], list[Node]]]:
    """Split the equations into groups that share no unknown."""
    groups: list[tuple[set[str], list[int]]] = []
    for index, residual in enumerate(residuals):
        names = set(symbols_in(residual)).intersection(unknowns)
        joined = [group for group in groups if group[0] & names]
        groups = [group for group in groups if not group[0] & names]
        groups.append((names.union(*(g[0] for g in joined)), [i for g in joined for i in g[1]] + [index]))
    return [
        ([n for n in unknowns if n in names], [residuals[i] for i in sorted(rows)]) for names, rows in groups
    ]


def solve_linear(rows: Sequence[Mapping[str, Node]], unknowns: Sequence[str]) -> dict[str, Row]:
    """Each row says that the sum of entry times name is 0. Return each unknown as such a sum of the other names."""
    left = {name: dict(row) for name, row in zip(unknowns, rows, strict=True)}
    pivots: dict[str, Row] = {}
    for _ in unknowns:
        name = min(left, key=lambda each: len(left[each]))  # the shortest row makes the least fill
        holders = [other for other in left if name in left[other]]
        if holders and name not in holders:
            left[name], left[holders[0]] = left[holders[0]], left[name]
        pivot = left.pop(name)
        for other in left if len(unknowns) <= _PIVOTED else ():
            if name in (row := left[other]):
                swap = apply("le", apply("abs", pivot[name]), 1e-6 * apply("abs", row[name]))
                pivot, left[other] = _either(swap, row, pivot), _either(swap, pivot, row)
        diagonal = pivot.pop(name, ZERO)
        pivots[name] = {key: -entry / diagonal for key, entry in pivot.items()}
        left = {other: substituted(row, {name: pivots[name]}) for other, row in left.items()}
    solved: dict[str, Row] = {}
    for name in reversed(pivots):
        solved[name] = substituted(pivots[name], solved)
    return solved


def _either(condition: Node, then: Row, otherwise: Row) -> Row:
    return {key: where(condition, then.get(key, ZERO), otherwise.get(key, ZERO)) for key in then | otherwise}


def substituted(row: Row, sums: Mapping[str, Row]) -> Row:
    """Return `row` with each name of `sums` replaced by its sum: for slopes, the chain rule."""
    result = {name: entry for name, entry in row.items() if name not in sums}
    for name in (name for name in row if name in sums):
        for key, entry in sums[name].items():
            result[key] = result.get(key, ZERO) + row[name] * entry
    return result


def slopes_of_unknowns(
    residuals: Sequence[Node], unknowns: Collection[str], names: Collection[str]
) -> dict[str, Row]:
    """Return each unknown's derivatives by `names`, at a solution."""
    slopes: dict[str, Row] = {}
    for members, equations in coupled_groups(residuals, unknowns):
        slopes |= solve_linear([gradient(each, {*members, *names}) for each in equations], members)
    return slopes


def newton_iteration(residuals: Sequence[Node], unknowns: Collection[str], epsilon: float) -> Newton:
    """Return a damped iteration, for floats whose spacing at 1 is `epsilon`. Each group is damped on its own."""
    first: dict[str, Node] = {}
    following: dict[str, Node] = {}
    done = TRUE
    for members, equations in coupled_groups(residuals, unknowns):
        group = _iteration(members, equations, epsilon)
        first, following, done = first | group.first, following | group.following, done & group.done
    return Newton(first, following, done)


def _iteration(names: list[str], residuals: list[Node], epsilon: float) -> Newton:
    slopes = [gradient(residual, names) for residual in residuals]
    solved = solve_linear([row | {"": each} for row, each in zip(slopes, residuals, strict=True)], names)
    moves = {name: solved[name].get("", ZERO) for name in names}
    sizes = [size_of_terms(residual) for residual in residuals]
    floor = epsilon**4.5  # a decaying state ends among the subnormal floats, which have no digits to spare
    noises = [4 * epsilon * size_of_terms(residual, through_functions=True) + floor for residual in residuals]
    exact = _all(
        [apply("lt", _abs(r), n) & apply("lt", n, math.inf) for r, n in zip(residuals, noises, strict=True)]
    )
    # An infinite slope gives a move of 0, and a flat one no move at all. Either way, step off that point.
    total = sum(map(_abs, moves.values()), ZERO)
    usable = apply("gt", total, 0) & apply("lt", total, math.inf)
    small = [apply("le", _abs(moves[name]), epsilon**0.6 * _abs(symbol(name))) for name in names]
    # At a cusp the move is small too, but the residual is not.
    near = [apply("lt", _abs(r), epsilon**-0.7 / 4 * n) for r, n in zip(residuals, noises, strict=True)]
    done = exact | (usable & _all(small + near))

    # Each residual counts as a share of its own terms, so that amperes and watts can be added.
    merit, weights = symbol(f"_merit_{names[0]}"), [symbol(f"_weight_{name}") for name in names]
    reach = [sum((_abs(entry * moves[name]) for name, entry in row.items()), ZERO) for row in slopes]
    new_weights = [1 / (size + where(usable, far, 0) + 1e-30) for size, far in zip(sizes, reach, strict=True)]
    before, after = (
        sum((_abs(residual) * weight for residual, weight in zip(residuals, each, strict=True)), ZERO)
        for each in (weights, new_weights)
    )
    better = apply("lt", before, merit) | done
    first: dict[str, Node] = {}
    following: dict[str, Node] = {}
    if len(names) > 1:
        better, first, following = _with_leaps(names, residuals, weights, new_weights, better)
    first[merit.value] = number(math.inf)
    following[merit.value] = where(better, where(usable, after, math.inf), merit)
    unmoved = _all([apply("eq", symbol(name), symbol(f"_anchor_{name}")) for name in names])
    for name, weight, new_weight in zip(names, weights, new_weights, strict=True):
        now, anchor = symbol(name), symbol(f"_anchor_{name}")  # the last point that was an improvement
        nudged = now + 1e-3 * _abs(now) + 1e-9
        forward = where(exact, now, where(usable, now + moves[name], nudged))
        back = where(unmoved, nudged, anchor + 0.3 * (now - anchor))
        following[name] = where(better, forward, back)
        following |= {
            anchor.value: where(better, now, anchor),
            weight.value: where(better, new_weight, weight),
        }
        first |= {anchor.value: now, weight.value: ONE}
    return Newton(first, following, done)


def _with_leaps(
    names: list[str], residuals: list[Node], weights: list[Node], new_weights: list[Node], better: Node
) -> tuple[Node, dict[str, Node], dict[str, Node]]:
    """Also take, a few times, a point that improves only one equation. Return that test, `first` and `following`.

    The terms of a junction that is off are tiny, so it would hold every step to less than an e-fold.
    """
    leaps, limit = symbol(f"_leaps_{names[0]}"), symbol(f"_limit_{names[0]}")
    before = [symbol(f"_share_{name}") for name in names]
    now = [_abs(residual) * weight for residual, weight in zip(residuals, weights, strict=True)]
    gains = ~_all([apply("ge", new, old - 1e-5) for new, old in zip(now, before, strict=True)])
    leap = ~better & gains & apply("lt", sum(now, ZERO), limit) & apply("gt", leaps, 0)
    better |= leap
    first = {leaps.value: number(_LEAPS), limit.value: ZERO}
    following = {
        leaps.value: where(leap, leaps - 1, leaps),
        limit.value: _WORSENING * where(better, 1, limit),  # the shorter the step, the more it may cost
    }
    for share, residual, weight in zip(before, residuals, new_weights, strict=True):
        first[share.value], following[share.value] = ZERO, where(better, _abs(residual) * weight, share)
    return better, first, following


def _abs(node: Node) -> Node:
    return apply("abs", node)


def _slope(node: Node) -> Node | None:
    """Return that of a function or a power, by its first operand."""
    if node.op == "pow":
        return node.args[1] * node / node.args[0]
    pull = FUNCTIONS[node.op].pull if node.op in FUNCTIONS else None
    return pull(apply, ONE, node, node.args[0]) if pull else None


def _at_most(node: Node, limit: Node | float) -> Node:
    return where(apply("lt", node, limit), node, limit)  # which NaN gives too


def _all(conditions: list[Node]) -> Node:
    return functools.reduce(Node.__and__, conditions, TRUE)


def size_of_terms(root: Node, through_functions: bool = False) -> Node:
    """Return what `root` would be if none of its terms cancelled: the scale of its rounding error.

    With `through_functions`, the error of a function's operand counts too: exp(27) has 27 times that of exp(1).
    """
    sizes: dict[Node, Node] = {}
    for node in in_order([root]):
        args = [sizes[arg] for arg in node.args]
        if node.op in ("add", "sub", "neg"):
            sizes[node] = sum(args, ZERO)
        elif node.op in ("mul", "div"):
            sizes[node] = args[0] * args[1] if node.op == "mul" else args[0] / _abs(node.args[1])
        elif node.op in ("min", "max"):
            sizes[node] = where(apply("le" if node.op == "min" else "ge", *node.args), *args)
        elif through_functions and (slope := _slope(node)):
            # Both are bounded, or any residual would pass for rounding at sqrt(0) or at sin(1e9).
            sizes[node] = _abs(node) + _at_most(_abs(slope), _abs(node) + 1) * _at_most(args[0], 1e3)
        else:
            sizes[node] = where(node.args[0], *args[1:]) if node.op == "where" else _abs(node)
    return sizes[root]
