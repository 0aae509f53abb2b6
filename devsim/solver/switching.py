"""Make a model smooth within each step, by holding every choice that depends on a moving quantity.

Each distinct margin a - b of a comparison, `min`, `max` or `abs` is a switch. Expressions read its two weights,
"above" and "below", in place of the comparison: (1, 0), (0, 1), or (0, 0) on a tie. The solver locates the point where
a margin changes sign, and sets the weights there. While both sides push towards a switch, they are a mix of both.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from devsim.compiler.algebra import collect, depending_on
from devsim.physics.expression import (
    COMPARISONS,
    CONDITIONS,
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Node,
    apply,
    in_order,
    rebuild,
    symbol,
    where,
)

_KINKS = ("min", "max", "abs")
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_PARTIAL = ("div", "pow", "sqrt", "log", "log1p", "atanh")  # undefined for some operands
_CENTRED = (
    "exp",
    "expm1",
    "tanh",
    "sigmoid",
    "cosh",
    "atan",
)  # a narrow feature lies where the operand nears 0


@dataclass(eq=False)
class Switch:
    margin: Node  # with the switches inside it held
    sides: tuple[Node, Node]  # as they were written
    above: Node
    below: Node
    matters: Node = FALSE  # a condition that changes only with weights and events


class Switching:
    """The switches and landmarks of some expressions."""

    def __init__(self, roots: Sequence[tuple[Node, Node]], moving: Collection[str]) -> None:
        """Each root comes with the condition under which it is used."""
        nodes = [node for pair in roots for node in pair]
        self._names, self._moving = moving, depending_on(nodes, moving)
        self._by_margin: dict[Node, Switch] = {}
        self._choices: dict[Node, tuple[Switch, str]] = {}
        self._weights: dict[Node, Node] = {}  # of each condition: 1 where it holds
        self._held: dict[Node, Node] = {}
        self._partial: set[Node] = set()
        for node in in_order(nodes):
            self._held[node] = self._hold(node) if node in self._moving and node.args else node
        self.switches = list(self._by_margin.values())
        self._used = self._uses(roots)
        for node, (switch, _) in self._choices.items():
            switch.matters |= self._used[node]

    def held(self, root: Node) -> Node:
        return self._held[root]

    def may_be_undefined(self, root: Node) -> bool:
        """Might `root` be NaN only because a switch is held?"""
        return root in self._partial and self._held[root] is not root

    def held_where_defined(self, root: Node) -> Node:
        held = self._held[root]
        return where(apply("ne", held, held), root, held) if self.may_be_undefined(root) else held

    def held_except(self, root: Node, names: Collection[str]) -> Node:
        """Leave the choices that depend on `names` live."""
        live = depending_on([root], names)

        def rule(node: Node, args: list[Node]) -> Node | None:
            if node not in live:
                return self.held_where_defined(node) if node.op not in CONDITIONS else self._held[node]
            if node.op == "where" and node.args[0] in self._moving and node.args[0] not in live:
                return _mixed(self._weights[node.args[0]], *args[1:])
            return None

        return rebuild([root], rule)[0]

    def jumps_in(self, roots: Sequence[Node]) -> set[Switch]:
        """Return the switches at which `roots` may be discontinuous."""
        return {self._choices[n][0] for n in in_order(roots) if n.op in COMPARISONS and n in self._choices}

    def landmarks(self) -> list[list[Node]]:
        """Return what shows a narrow feature from afar: operands that near 0, and divisors; 0 if unused."""
        found: list[dict[Node, Node]] = [{}, {}]
        for node, used in self._used.items():
            marks = []
            if node.op in _CENTRED:
                marks.append((0, node.args[0], self._held[node.args[0]]))
            if node.op in ("div", "pow"):
                operand = node.args[node.op == "div"]
                marks.append((1, operand, self._held[operand]))
            if node.op == "pow" and not (node.args[1].is_constant and abs(node.args[1].value) <= 8):
                base, exponent = (self._held[arg] for arg in node.args)
                marks.append((0, node, exponent * apply("log", apply("abs", base) + 1e-300)))
            for kind, source, mark in marks:
                if source in self._moving:
                    found[kind][mark] = found[kind].get(mark, FALSE) | used
        return [[where(used, mark, 0) for mark, used in kind.items()] for kind in found]

    def _switch(self, node: Node, op: str, left: Node, right: Node) -> tuple[Switch, str]:
        """Return the switch between two sides, and `op` as it reads for that switch's margin."""
        margin, opposite = (collect(each, self._names) for each in (left - right, right - left))
        if opposite in self._by_margin:
            self._choices[node] = self._by_margin[opposite], _MIRRORED[op]
        else:
            if margin not in self._by_margin:
                weights = (symbol(f"#{side}{len(self._by_margin)}") for side in ("above", "below"))
                held = self._held[left] - self._held.get(right, right)
                self._by_margin[margin] = Switch(held, (left, right), *weights)
            self._choices[node] = self._by_margin[margin], op
        return self._choices[node]

    def _weight(self, condition: Node) -> Node:
        return self._weights.get(condition) or where(condition, 1, 0)

    def _hold(self, node: Node) -> Node:
        op, args = node.op, [self._held[arg] for arg in node.args]
        doubtful = any(arg in self._partial for arg in node.args)
        if doubtful or (op in _PARTIAL and (op != "div" or node.args[1] in self._moving)):
            self._partial.add(node)
        if op in COMPARISONS:
            return self._comparison(node, doubtful)
        if op in ("and", "or", "not"):
            a, b = self._weight(node.args[0]), self._weight(node.args[-1])
            self._weights[node] = a * b if op == "and" else 1 - a if op == "not" else 1 - (1 - a) * (1 - b)
        elif op == "where" and node.args[0] in self._moving:
            return _mixed(self._weights[node.args[0]], *args[1:])
        elif op in _KINKS:
            sides = (node.args[0], ZERO) if op == "abs" else node.args
            switch, test = self._switch(node, "lt" if op == "min" else "gt", *sides)
            first = apply("gt", switch.above if test == "gt" else switch.below, 0)
            chosen = where(first, args[0], -args[0] if op == "abs" else args[1])
            return (
                where(apply("ne", switch.margin, switch.margin), switch.margin, chosen)
                if doubtful
                else chosen
            )
        return apply(op, *args)

    def _comparison(self, node: Node, doubtful: bool) -> Node:
        """Note its weight, and return its truth. To an event, sliding is a tie."""
        switch, op = self._switch(node, node.op, *node.args)
        above, below = apply("ge", switch.above, 1), apply("ge", switch.below, 1)
        weight, truth = {
            "gt": (switch.above, above),
            "lt": (switch.below, below),
            "ge": (1 - switch.below, ~below),
            "le": (1 - switch.above, ~above),
            "ne": (switch.above + switch.below, above | below),
            "eq": (1 - (switch.above + switch.below), ~(above | below)),
        }[op]
        if doubtful:  # as ever, NaN is unequal and nothing else
            undefined = apply("ne", switch.margin, switch.margin)
            weight = where(undefined, ONE if op == "ne" else ZERO, weight)
            truth = truth | undefined if op == "ne" else truth & ~undefined
        self._weights[node] = weight
        return truth

    def _may(self, condition: Node, hold: bool) -> Node:
        if condition not in self._moving:
            return condition if hold else ~condition
        if condition in self._partial:  # it can change without a switch, by becoming defined
            return TRUE
        return apply("gt", self._weights[condition], 0) if hold else apply("lt", self._weights[condition], 1)

    def _uses(self, roots: Sequence[tuple[Node, Node]]) -> dict[Node, Node]:
        """Return, for each moving node, when its value counts."""
        used: dict[Node, Node] = {}
        for root, condition in roots:
            used[condition] = TRUE
            used[root] = used.get(root, FALSE) | self._may(condition, True)
        for node in reversed(self._held):
            for position, arg in enumerate(node.args if node in self._moving else ()):
                when = used[node]
                if position and node.op in ("where", "and", "or"):
                    when &= self._may(node.args[0], position == 1 and node.op != "or")
                used[arg] = used.get(arg, FALSE) | when
        return {node: when for node, when in used.items() if node in self._moving}


def _mixed(weight: Node, then: Node, otherwise: Node) -> Node:
    mix = otherwise + weight * (then - otherwise)
    return where(apply("ge", weight, 1), then, where(apply("le", weight, 0), otherwise, mix))
