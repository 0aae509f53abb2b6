"""Expressions as Python statements. Every backend uses this text and supplies its own functions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from devsim.compiler.adjoint import written_out
from devsim.physics.expression import COMPARISONS, Node, in_order
from devsim.physics.functions import Target, unary_names

_INFIX = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|"} | COMPARISONS
_PREFIX = {"neg": "-", "not": "~"}
_RENAMED = {"abs": "absolute", "div": "divide", "pow": "power", "round": "nearest"}


class Printer:
    """Prints one function. Numbers become names, so that the backend decides their type."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._constants: dict[Node, str] = {}
        self._temporaries = 0

    def assign(self, targets: Sequence[tuple[str, Node]]) -> list[str]:
        """Return statements that compute all the expressions, and only then assign them."""
        lines: list[str] = []
        names: dict[Node, str] = {}
        roots = written_out([root for _, root in targets], self._target)
        for node in in_order(roots):
            if node.op == "symbol":
                names[node] = node.value
            elif node.is_constant:
                names[node] = self._constants.setdefault(node, f"k{len(self._constants)}")
            elif node.op == "root":
                if node not in names:  # one call gives all the unknowns of a system
                    found = node.value.system.roots(node.args)
                    names |= {each: f"t{self._temporaries + i}" for i, each in enumerate(found)}
                    self._temporaries += len(found)
                    call = _operation(node.value.system.name, [names[arg] for arg in node.args])
                    lines.append(f"{', '.join(names[each] for each in found)} = {call}")
            else:
                names[node] = f"t{self._temporaries}"
                self._temporaries += 1
                lines.append(f"{names[node]} = {_operation(node.op, [names[arg] for arg in node.args])}")
        if targets:
            lines.append(
                f"{', '.join(name for name, _ in targets)} = {', '.join(names[root] for root in roots)}"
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
    return f"{call_name(op)}({', '.join(args)})"


def call_name(op: str) -> str:
    return _RENAMED.get(op, op)


def calls(target: Target) -> dict[str, str]:
    """Return the functions of one operand that printed text may call, each with its name in `target`."""
    return {call_name(function): name for function, name in unary_names(target).items()}


def block(header: str, *parts: str | Iterable[str]) -> list[str]:
    """Return `header` followed by the lines of `parts`, indented."""
    lines = [line for part in parts for line in ([part] if isinstance(part, str) else part)]
    return [header, *("    " + line for line in lines or ["pass"])]
