"""Dimensional analysis of an expression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from devsim.config.units import DIMENSIONLESS, Dimension
from devsim.errors import DevsimError, quote, suggest
from devsim.physics.expression import COMPARISONS, ZERO, Node, in_order, substitute
from devsim.physics.functions import FUNCTIONS
from devsim.physics.notation import as_text

# "any" is the kind of a bare 0, which fits every unit.
Kind = Dimension | Literal["condition", "any"]


def kind_of(root: Node, names: Mapping[str, Kind]) -> Kind:
    """Return what `root` measures, given what its names do. Refuse mismatched units."""
    kinds: dict[Node, Kind] = {}
    for node in in_order([root]):
        if node.op == "symbol":
            if node.value not in names:
                raise DevsimError(
                    f"{quote(node.value)} is not a name known here. {suggest(node.value, names)}"
                )
            kinds[node] = names[node.value]
        elif node.op == "number":
            kinds[node] = "any" if node is ZERO else DIMENSIONLESS
        else:
            kinds[node] = _combine(node, [kinds[arg] for arg in node.args])
    return kinds[root]


def check_kind(root: Node, names: Mapping[str, Kind], wanted: Kind) -> None:
    """Refuse an expression that does not measure `wanted`."""
    found = kind_of(root, names)
    if found != wanted and (found != "any" or wanted == "condition"):
        remedy = "Write a comparison, such as 'v > V_th'." if wanted == "condition" else _UNIT_REMEDY
        raise DevsimError(f"{_is(root, found)}, but this must be {_describe(wanted)}. {remedy}")


_UNIT_REMEDY = "Look for a missing factor; a number with a unit must be a parameter."


def _describe(kind: Kind) -> str:
    return (
        kind.describe() if isinstance(kind, Dimension) else "a condition" if kind == "condition" else "zero"
    )


def _is(node: Node, kind: Kind) -> str:
    return f"{quote(as_text(node))} is {_describe(kind)}"


def _common(nodes: tuple[Node, ...], kinds: list[Kind]) -> Kind:
    known = [(node, kind) for node, kind in zip(nodes, kinds, strict=True) if kind != "any"]
    for other in known[1:]:
        if other[1] != known[0][1]:
            raise DevsimError(f"{_is(*known[0])}, but {_is(*other)}. {_UNIT_REMEDY}")
    return known[0][1] if known else "any"


def _combine(node: Node, kinds: list[Kind]) -> Kind:
    op = node.op
    for position, (arg, kind) in enumerate(zip(node.args, kinds, strict=True)):
        logical = op in ("and", "or", "not") or (op == "where" and position == 0)
        if logical and kind != "condition":
            raise DevsimError(f"{_is(arg, kind)}, not a condition. Compare it, as in 'closed == 1'.")
        if not logical and kind == "condition":
            raise DevsimError(f"{_is(arg, kind)}, not a number. Write 'where(condition, 1, 0)'.")
    if op in ("and", "or", "not"):
        return "condition"
    if op in COMPARISONS:
        _common(node.args, kinds)
        return "condition"
    units = FUNCTIONS[op].units if op in FUNCTIONS else None
    if op in ("add", "sub", "neg") or units == "same":
        numbers = slice(op == "where", None)
        return _common(node.args[numbers], kinds[numbers])
    if units == "sign":
        return DIMENSIONLESS
    first, last = kinds[0], kinds[-1]
    if op == "div" and last == "any":
        raise DevsimError(f"{quote(as_text(node))} divides by zero. Correct the divisor.")
    if op in ("mul", "div"):
        if isinstance(first, Dimension) and isinstance(last, Dimension):
            return first * last if op == "mul" else first / last
        return "any"
    if units == "root":
        return first**0.5 if isinstance(first, Dimension) else "any"
    if last not in (DIMENSIONLESS, "any"):
        raise DevsimError(
            f"{_is(node.args[-1], last)}, but {'an exponent' if op == 'pow' else f'the argument of {op}()'} "
            "must be a plain number. Divide it by a parameter of the same unit."
        )
    if op == "pow" and isinstance(first, Dimension) and first.powers:
        exponent = substitute(node.args[1], {})
        if not exponent.is_constant or not abs(exponent.value) <= 100:
            raise DevsimError(f"{_is(node.args[0], first)}, so write its exponent as a number up to 100.")
        return first**exponent.value
    return DIMENSIONLESS
