"""Expressions as Python statements. Every backend uses this text and supplies its own functions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from devsim.physics.expression import COMPARISONS, Node, in_order

_INFIX = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|"} | COMPARISONS
_PREFIX = {"neg": "-", "not": "~"}
_RENAMED = {"abs": "absolute", "div": "divide", "pow": "power", "round": "nearest"}


class Printer:
    """Prints one function. Numbers become names, so that the backend decides their type."""

    def __init__(self) -> None:
        self._constants: dict[Node, str] = {}
        self._temporaries = 0

    def assign(self, targets: Sequence[tuple[str, Node]]) -> list[str]:
        """Return statements that compute all the expressions, and only then assign them."""
        lines: list[str] = []
        names: dict[Node, str] = {}
        for node in in_order(root for _, root in targets):
            if node.op == "symbol":
                names[node] = node.value
            elif node.is_constant:
                names[node] = self._constants.setdefault(node, f"k{len(self._constants)}")
            else:
                names[node] = f"t{self._temporaries}"
                self._temporaries += 1
                lines.append(f"{names[node]} = {_operation(node.op, [names[arg] for arg in node.args])}")
        if targets:
            lines.append(
                f"{', '.join(name for name, _ in targets)} = {', '.join(names[n] for _, n in targets)}"
            )
        return lines

    def constants(self, form: str = "constant({})") -> list[str]:
        """Return statements that define the numbers printed so far, each through `form`."""
        lines = []
        for node, name in self._constants.items():
            if node.op == "truth":
                lines.append(f"{name} = {form.format(float(node.value))} > {form.format(0.0)}")
            else:
                literal = repr(node.value) if math.isfinite(node.value) else f'float("{node.value}")'
                lines.append(f"{name} = {form.format(literal)}")
        return lines


def _operation(op: str, args: list[str]) -> str:
    if op in _INFIX:
        return f" {_INFIX[op]} ".join(args)
    if op in _PREFIX:
        return _PREFIX[op] + args[0]
    return f"{_RENAMED.get(op, op)}({', '.join(args)})"


def block(header: str, *parts: str | Iterable[str]) -> list[str]:
    """Return `header` followed by the lines of `parts`, indented."""
    lines = [line for part in parts for line in ([part] if isinstance(part, str) else part)]
    return [header, *("    " + line for line in lines or ["pass"])]
