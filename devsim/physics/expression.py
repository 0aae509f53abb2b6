"""Expressions as a shared graph: equal subexpressions are one object.

Every pass walks `in_order`, so no depth of graph can overflow the stack.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from devsim.physics.functions import FUNCTIONS

COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
CONDITIONS = {*COMPARISONS, "and", "or", "not", "truth"}
_NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", *COMPARISONS)},
    "div": np.divide, "pow": np.power, "and": np.logical_and, "or": np.logical_or, "not": np.logical_not,
    **{name: function.numpy for name, function in FUNCTIONS.items() if function.numpy},
}  # fmt: skip


class Node:
    """An operation on `args`, or a leaf: "number", "truth" or "symbol", with its `value`.

    The operation "root" has a `value` too: the equations that it solves (`devsim.compiler.roots`).
    """

    __slots__ = ("__weakref__", "args", "op", "value")
    _known: ClassVar[weakref.WeakValueDictionary[tuple[Any, ...], Node]] = weakref.WeakValueDictionary()

    op: str
    args: tuple[Node, ...]
    value: Any

    def __new__(cls, op: str, args: Sequence[Node] = (), value: Any = None) -> Node:
        node = super().__new__(cls)
        node.op, node.args, node.value = op, tuple(args), value
        return cls._known.setdefault((op, tuple(map(id, args)), repr(value)), node)

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.op, self.args, self.value)

    def __repr__(self) -> str:
        return f"{self.op}(...)" if self.args else str(self.value)

    @property
    def is_constant(self) -> bool:
        return self.op in ("number", "truth")

    def with_args(self, args: Sequence[Node]) -> Node:
        """Return the same operation on other operands, simplified."""
        if self.op != "root":
            return apply(self.op, *args)
        node = Node(self.op, args, self.value)
        return number(evaluate(node, {})) if all(arg.is_constant for arg in args) else node

    def __add__(self, other: Node | float) -> Node:
        return apply("add", self, other)

    def __radd__(self, other: float) -> Node:
        return apply("add", other, self)

    def __sub__(self, other: Node | float) -> Node:
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> Node:
        return apply("sub", other, self)

    def __mul__(self, other: Node | float) -> Node:
        return apply("mul", self, other)

    def __rmul__(self, other: float) -> Node:
        return apply("mul", other, self)

    def __truediv__(self, other: Node | float) -> Node:
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> Node:
        return apply("div", other, self)

    def __neg__(self) -> Node:
        return apply("neg", self)

    def __and__(self, other: Node) -> Node:
        return apply("and", self, other)

    def __or__(self, other: Node) -> Node:
        return apply("or", self, other)

    def __invert__(self) -> Node:
        return apply("not", self)


def number(value: float) -> Node:
    return Node("number", value=float(value) + 0.0)


def symbol(name: str) -> Node:
    return Node("symbol", value=name)


ZERO, ONE, MINUS_ONE = number(0), number(1), number(-1)
TRUE, FALSE = Node("truth", value=True), Node("truth", value=False)


def where(condition: Node, then: Node | float, otherwise: Node | float) -> Node:
    return apply("where", condition, then, otherwise)


def total(terms: Sequence[Node]) -> Node:
    """Add them in pairs, so that a long sum makes a shallow graph."""
    if len(terms) <= 8:
        return sum(terms, ZERO)
    return total(terms[: len(terms) // 2]) + total(terms[len(terms) // 2 :])


def apply(op: str, *operands: Node | float) -> Node:
    """Return `op` of the operands, simplified only in ways that change no rounding."""
    args = [arg if isinstance(arg, Node) else number(arg) for arg in operands]
    if op in FUNCTIONS and (short_for := FUNCTIONS[op].short_for):
        return short_for(apply, *args)
    if op in _NUMPY and all(arg.is_constant for arg in args) and op != "where":
        with np.errstate(all="ignore"):
            result = _NUMPY[op](*(np.float64(arg.value) for arg in args))
        return (TRUE if result else FALSE) if op in CONDITIONS else number(result)
    return _shortcut(op, args) or Node(op, args)


def _shortcut(op: str, args: list[Node]) -> Node | None:
    a, b = args[0], args[-1]
    match op:
        case "add":
            return b if a is ZERO else a if b is ZERO else a - b.args[0] if b.op == "neg" else None
        case "sub":
            return a if b is ZERO else -b if a is ZERO else None
        case "mul":
            for factor, other in ((a, b), (b, a)):
                if factor in (ZERO, ONE, MINUS_ONE):
                    return ZERO if factor is ZERO else other if factor is ONE else -other
        case "div":
            return a if b is ONE or a is ZERO else None
        case "pow":
            return a if b is ONE else ONE if b is ZERO else None
        case "neg" | "not":
            return a.args[0] if a.op == op else None
        case "and" | "or":
            neutral, decisive = (TRUE, FALSE) if op == "and" else (FALSE, TRUE)
            if decisive in args or a is ~b:
                return decisive
            return b if a is neutral or a is b else a if b is neutral else None
        case "where":
            return args[1] if a is TRUE or args[1] is b else b if a is FALSE else None
    return None


def in_order(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """Return every node under `roots` once, operands first, without going into those that are `known`."""
    done: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            done[node] = None
        elif node not in done and node not in known:
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return list(done)


def symbols_in(*roots: Node) -> list[str]:
    return [node.value for node in in_order(roots) if node.op == "symbol"]


def rebuild(roots: Sequence[Node], rule: Callable[[Node, list[Node]], Node | None]) -> list[Node]:
    """Rebuild bottom-up. `rule(old node, new operands)` gives a replacement, or None to keep the op."""
    new: dict[Node, Node] = {}
    for node in in_order(roots):
        args = [new[arg] for arg in node.args]
        new[node] = rule(node, args) or (node.with_args(args) if args else node)
    return [new[root] for root in roots]


def substitute(root: Node, values: Mapping[str, Node]) -> Node:
    """Replace symbols by name, all at once, and simplify."""
    return rebuild([root], lambda node, _: values.get(node.value) if node.op == "symbol" else None)[0]


def evaluator(roots: Sequence[Node]) -> Callable[[Mapping[str, Any]], list[Any]]:
    """Return a function from the symbols' values (floats or NumPy arrays) to those of `roots`."""
    nodes = in_order(roots)
    if any(n.args and n.op not in _NUMPY and n.op != "root" for n in nodes):  # as written, with shorthands
        nodes = in_order(roots := rebuild(roots, lambda *_: None))

    def run(values: Mapping[str, Any]) -> list[Any]:
        result: dict[Any, Any] = {}
        with np.errstate(all="ignore"):
            for node in nodes:
                if node.op == "root":
                    if (call := (node.value.system, node.args)) not in result:
                        result[call] = node.value.system.solve(*[result[arg] for arg in node.args])
                    result[node] = result[call][node.value.index]
                elif node.args:
                    result[node] = _NUMPY[node.op](*[result[arg] for arg in node.args])
                else:
                    result[node] = node.value if node.is_constant else values[node.value]
        return [result[root] for root in roots]

    return run


def evaluate(root: Node, values: Mapping[str, Any]) -> Any:
    return evaluator([root])(values)[0]
