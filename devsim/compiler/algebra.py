"""Rewrites that move work out of the time loop and into coefficients."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection

from devsim.physics.expression import (
    CONDITIONS,
    ONE,
    TRUE,
    ZERO,
    Node,
    apply,
    in_order,
    rebuild,
    symbol,
    symbols_in,
    where,
)
from devsim.physics.model import Model

_Terms = dict[Node, Node]  # term -> its factor; the constant part is filed under ONE


def depending_on(roots: list[Node], names: Collection[str]) -> set[Node]:
    """Return the nodes under `roots` whose value depends on a symbol in `names`."""
    found: set[Node] = set()
    for node in in_order(roots):
        if (node.op == "symbol" and node.value in names) or any(arg in found for arg in node.args):
            found.add(node)
    return found


def expand_powers(root: Node) -> Node:
    """Write small whole powers as products, which vectorise and show their linear term."""

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.op != "pow" or args[1].op != "number":
            return None
        base, exponent = args[0], args[1].value
        if exponent == 0.5:
            return apply("sqrt", base)
        if not (1 <= abs(exponent) <= 8 and exponent.is_integer()):
            return None
        product = functools.reduce(Node.__mul__, [base] * int(abs(exponent)))
        return product if exponent > 0 else 1 / product

    return rebuild([root], rule)[0]


def expand_extrema(roots: list[Node], varying: Collection[str]) -> list[Node]:
    """Write min and max as `where`. NaN passes through, and a tie takes the fixed side, as ReLU does."""
    moving = depending_on(roots, varying)

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.op not in ("min", "max"):
            return None
        first, second = args if node.args[0] in moving else args[::-1]
        take_second = apply("ge" if node.op == "min" else "le", first, second)
        if all(arg in moving for arg in node.args):
            take_second |= apply("ne", second, second)
        return where(take_second, second, first)

    return rebuild(roots, rule)


def linear_factor(root: Node, state: str) -> Node:
    """Return `a` where `root` is `a * state` plus a rest. Functions, min and max count as the rest."""
    dependent = depending_on([root], [state])
    parts: dict[Node, tuple[Node, Node]] = {}  # (part free of the state, factor of the state)
    for node in in_order([root]):
        args = [parts[arg] for arg in node.args]
        if node not in dependent:
            parts[node] = node, ZERO
        elif node.op == "symbol":
            parts[node] = ZERO, ONE
        elif node.op in ("add", "sub", "neg"):
            parts[node] = apply(node.op, *(arg[0] for arg in args)), apply(node.op, *(arg[1] for arg in args))
        elif node.op == "mul":
            (free_a, factor_a), (free_b, factor_b) = args
            parts[node] = free_a * free_b, free_a * factor_b + factor_a * free_b
        elif node.op == "div" and node.args[1] not in dependent:
            parts[node] = args[0][0] / node.args[1], args[0][1] / node.args[1]
        elif node.op == "where":
            parts[node] = (
                where(node.args[0], args[1][0], args[2][0]),
                where(node.args[0], args[1][1], args[2][1]),
            )
        else:
            parts[node] = ZERO, ZERO
    return parts[root][1]


def is_linear(root: Node, names: Collection[str]) -> bool:
    """Is `root`, as `collect` wrote it, a sum of `names` with factors that are free of them?"""
    moving = depending_on([root], names)
    return all(
        node.op in ("symbol", "add", "sub", "neg")
        or (node.op == "mul" and not all(arg in moving for arg in node.args))
        or (node.op == "where" and node.args[0] not in moving)
        for node in moving
    )


def relative_growth(z: Node) -> Node:
    """Return (exp(z) - 1) / z, by its series near 0, where the quotient loses its digits."""
    series = ZERO
    for order in range(9, -1, -1):
        series = series * z + 1 / math.factorial(order + 1)
    return where(apply("lt", apply("abs", z), 0.1), series, (apply("exp", z) - 1) / z)


def collect(root: Node, varying: Collection[str], most: float = math.inf) -> Node:
    """Rewrite sums so that each term that depends on `varying` has one factor that does not.

    A sum of over `most` terms counts as one from there on, so that a chain of sums does not grow into a dense matrix.
    """
    moving = depending_on([root], varying)
    forms: dict[Node, _Terms] = {}
    for node in in_order([root]):
        args = [forms[arg] for arg in node.args]
        if node not in moving:
            forms[node] = {ONE: node}
        elif node.op == "symbol":
            forms[node] = {node: ONE}
        else:
            forms[node] = _combine(node, args, moving) or {node.with_args(list(map(_total, args))): ONE}
            if len(forms[node]) > most:
                forms[node] = {_total(forms[node]): ONE}
    return _total(forms[root])


def _total(terms: _Terms) -> Node:
    return functools.reduce(
        Node.__add__, (factor if term is ONE else factor * term for term, factor in terms.items())
    )


def _combine(node: Node, args: list[_Terms], moving: set[Node]) -> _Terms | None:
    op, first, last = node.op, args[0], args[-1]
    if op == "neg":
        return {term: -factor for term, factor in first.items()}
    if op in ("add", "sub"):
        return {term: apply(op, first.get(term, ZERO), last.get(term, ZERO)) for term in first | last}
    if op in ("mul", "div") and node.args[1] not in moving:
        return {term: apply(op, factor, node.args[1]) for term, factor in first.items()}
    if op == "mul" and node.args[0] not in moving:
        return {term: node.args[0] * factor for term, factor in last.items()}
    if op == "where" and node.args[0] not in moving:
        terms = args[1] | last
        # Anything but a plain symbol may be NaN in the untaken branch, which a factor of 0 would not undo.
        if not any(term.args for term in terms):
            return {
                term: where(node.args[0], args[1].get(term, ZERO), last.get(term, ZERO)) for term in terms
            }
    return None


def hoist(roots: list[Node], names: dict[str, str], slots: dict[Node, int]) -> list[Node]:
    """Rename the symbols in `names`, and turn whatever depends only on others into c0..., noted in `slots`."""
    moving = depending_on(roots, names)
    outermost = {*roots, *(arg for node in moving for arg in node.args)} - moving
    variable = depending_on(roots, set(symbols_in(*roots)))

    def coefficient(expression: Node) -> Node:
        return symbol(f"c{slots.setdefault(expression, len(slots))}")

    def rule(node: Node, _: list[Node]) -> Node | None:
        if node in moving:
            return symbol(names[node.value]) if node.op == "symbol" else None
        if node not in outermost or node not in variable:
            return None
        return apply("ne", coefficient(where(node, 1, 0)), 0) if node.op in CONDITIONS else coefficient(node)

    return rebuild(roots, rule)


def tabulate(root: Node, model: Model, varying: Collection[str]) -> Node:
    """Turn what depends only on parameters and discrete states into a choice among coefficients."""
    discrete = [name for name, state in model.states.items() if state.values]
    moving = depending_on([root], varying)
    switched = depending_on([root], discrete) - moving
    outermost = {root, *(arg for node in moving for arg in node.args)} & switched

    fixed = {arg for node in switched for arg in node.args} - switched  # a circuit's may be very deep

    def in_mode(node: Node, mode: dict[str, Node]) -> Node:
        new: dict[Node, Node] = {}
        for each in in_order([node], fixed):
            new[each] = each.with_args([new.get(a, a) for a in each.args]) if each.args else mode[each.value]
        return new[node]

    def rule(node: Node, _: list[Node]) -> Node | None:
        if node not in outermost or not node.args or node.op in CONDITIONS:
            return None
        names = [each.value for each in in_order([node], fixed) if each.op == "symbol"]
        if math.prod(len(model.states[name].values) or 1 for name in names) > 16:
            return None
        *modes, last = model.modes(names)
        table = in_mode(node, last)
        for mode in modes:
            matches = (apply("eq", Node("symbol", value=name), value) for name, value in mode.items())
            table = where(functools.reduce(Node.__and__, matches, TRUE), in_mode(node, mode), table)
        return table

    return rebuild([root], rule)[0]
