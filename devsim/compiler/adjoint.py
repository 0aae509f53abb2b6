"""Reverse-mode differentiation of an expression graph.

One extra operation, `override`, has one value and other slopes. It states every departure
from plain calculus (surrogates, resets, untaken branches), so that `adjoint` here and autograd in
the reference backend differentiate the same graph independently.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence

from devsim.compiler.algebra import expand_extrema
from devsim.physics.expression import (
    CONDITIONS,
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Node,
    apply,
    in_order,
    rebuild,
    where,
)
from devsim.physics.functions import FUNCTIONS, Target, name_in

_LINEAR = ("add", "sub", "neg", "where", "override", "guard")
_EXPLOSIVE = ("exp", "expm1", "exprel", "sinh", "cosh")
# (operation, position of an operand) where an infinite operand may give a finite result
_SATURATING = {("div", 1), *((op, 0) for op in ("pow", "exp", "expm1", "exprel", "tanh", "atan", "sigmoid"))}


def override(value: Node, *slopes: tuple[Node, Node]) -> Node:
    """Return `value`, whose gradient goes only to the given (operand, slope) pairs."""
    pairs = [item for operand, slope in slopes if not operand.is_constant for item in (operand, slope)]
    return Node("override", (value, *pairs)) if pairs or value.args else value


def plain(roots: Sequence[Node]) -> list[Node]:
    """Return the values alone, without what only steers gradients."""
    return rebuild(roots, lambda node, args: args[0] if node.op in ("override", "guard") else None)


def _carrying(node: Node) -> range:
    """Return the positions of the operands that a gradient reaches."""
    if node.op in CONDITIONS or node.op == "round":
        return range(0)
    if node.op == "override":
        return range(1, len(node.args), 2)
    if node.op == "root":  # not its guesses
        return range(len(node.value.system.unknowns), len(node.args))
    return range(1) if node.op == "guard" else range(1 if node.op == "where" else 0, len(node.args))


def _may_overflow(order: Sequence[Node]) -> set[Node]:
    """Return the nodes that grow exponentially."""
    found: set[Node] = set()
    for node in order:
        passed = [
            node.args[i] for i in _carrying(node) if node.op == "pow" or (node.op, i) not in _SATURATING
        ]
        if node.op in _EXPLOSIVE or (node.op != "root" and not found.isdisjoint(passed)):
            found.add(node)
    return found


def guard_untaken(roots: Sequence[Node]) -> list[Node]:
    """Cut the gradient inside each branch of `where` when it is untaken: 0 times NaN is not 0.

    Nor is 0 times infinity, so it is also cut inside what has overflowed harmlessly, as in 1 / (1 + exp(x)).
    """
    order = in_order(roots)
    values = dict(zip(order, plain(order), strict=True))
    needed = dict.fromkeys(roots, TRUE)  # when a node's gradient counts
    # The same for nodes that may overflow, and only while they do not. Below them the gradient is 0 already.
    explosive, narrowed = _may_overflow(order), dict(needed)
    for node in reversed(order):
        for position in _carrying(node) if node in needed else ():
            operand, taken = node.args[position], TRUE
            if node.op == "where":
                taken = values[node.args[0]] if position == 1 else ~values[node.args[0]]
            elif node.op == "root" and node.value.system.branches:
                taken = apply("ne", _pull(values[node], position, ONE), 0)
            needed[operand] = needed.get(operand, FALSE) | (needed[node] & taken)
            if operand in explosive:
                when = narrowed.get(node, needed[node]) & taken
                if (node.op, position) in _SATURATING:
                    when &= apply("ne", apply("abs", values[operand]), math.inf)
                    if node.op == "pow":  # the slope by its exponent holds the logarithm of its base
                        narrowed[node] = when
                narrowed[operand] = narrowed.get(operand, FALSE) | when
    needed |= narrowed

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.op in _LINEAR or not _carrying(node) or needed.get(node, TRUE) is TRUE:
            return None
        guarded = [arg if arg.is_constant else Node("guard", (arg, needed[node])) for arg in args]
        return Node(node.op, guarded, node.value)

    return rebuild(roots, rule)


def adjoint(seeds: Sequence[tuple[Node, Node]]) -> Mapping[str, Node]:
    """Given (output, its gradient) pairs, return the gradient of each symbol that has one."""
    gradients: dict[Node, Node] = {}
    for output, gradient in seeds:
        gradients[output] = gradients.get(output, ZERO) + gradient
    for node in reversed(in_order(output for output, _ in seeds)):
        for position in _carrying(node) if node in gradients else ():
            operand = node.args[position]
            gradients[operand] = gradients.get(operand, ZERO) + _pull(node, position, gradients[node])
    leaves = [node for node in gradients if node.op == "symbol"]
    return dict(
        zip((leaf.value for leaf in leaves), plain([gradients[leaf] for leaf in leaves]), strict=True)
    )


def gradient(root: Node, names: Collection[str]) -> dict[str, Node]:
    """Return the derivatives of `root` by those of `names` that it depends on."""
    found = adjoint([(guard_untaken(expand_extrema([root], names))[0], ONE)])
    return {name: slope for name, slope in found.items() if name in names and slope is not ZERO}


def derivative(root: Node, name: str) -> Node:
    return gradient(root, [name]).get(name, ZERO)


def written_out(roots: Sequence[Node], target: Target) -> list[Node]:
    """Put formulas in place of the functions that `target` lacks. Under autograd they keep their own slopes."""

    def build(op: str, *operands: Node | float) -> Node:
        if op not in FUNCTIONS or name_in(target, op):
            return apply(op, *operands)
        function = FUNCTIONS[op]
        [x] = operands
        assert function.formula and function.pull and isinstance(x, Node)
        value = function.formula(build, x)
        return override(value, (x, function.pull(build, ONE, value, x))) if target == "torch" else value

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.op in FUNCTIONS and FUNCTIONS[node.op].formula:
            return build(node.op, *args)
        if node.op == "root" and target == "torch":
            system, positions = node.value.system, _carrying(node)
            slopes = written_out([node.value.slope(position) for position in positions], target)
            pairs = zip(args[positions.start :], (system.at_solution(s, args) for s in slopes), strict=True)
            return override(node.with_args(args), *pairs)
        return node if args == list(node.args) else None

    return rebuild(roots, rule)


def _pull(node: Node, position: int, gradient: Node) -> Node:
    """Return the share of `node`'s gradient that goes to one operand."""
    a, b = node.args[0], node.args[-1]
    if node.op in FUNCTIONS and (pull := FUNCTIONS[node.op].pull):
        return pull(apply, gradient, node, a)
    match node.op, position:
        case ("add", _) | ("sub", 0):
            return gradient
        case ("neg", _) | ("sub", 1):
            return -gradient
        case "mul", _:
            return gradient * node.args[1 - position]
        case "div", 0:
            return gradient / b
        case "div", 1:
            return -(gradient * node / b)
        case "pow", 0:
            return where(apply("eq", b, 0), 0, gradient * b * apply("pow", a, b - 1))
        case "pow", 1:
            return where(apply("eq", a, 0), 0, gradient * node * apply("log", a))
        case "where", _:
            return where(a, gradient, 0) if position == 1 else where(a, 0, gradient)
        case "guard", _:
            return where(b, gradient, 0)
        case "override", _:
            return gradient * node.args[position + 1]
        case "root", _:
            return gradient * node.value.system.at_solution(node.value.slope(position), node.args)
    raise AssertionError(f"no derivative for {node.op}")
