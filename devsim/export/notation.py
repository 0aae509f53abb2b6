"""Names, comments and expressions as text that is safe in a netlist or a module."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence

from devsim.errors import DevsimError
from devsim.physics.expression import COMPARISONS, Node
from devsim.physics.functions import FUNCTIONS, Target, name_in

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&&", "or": "||"} | COMPARISONS
_FORMS = {"neg": "(-{})", "not": "(!{})", "where": "({} ? {} : {})"}
_LONGEST_EXPRESSION = 20_000


def plain_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)[:40]


def plain_text(text: str) -> str:
    """Return one line of ASCII, without the marks that continue a line or end a string."""
    return re.sub(r"[^ -~]|[\\`]", "?", " ".join(text.split())).replace('"', "'")


class Names:
    """Hands out names that differ even to a simulator that ignores case."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = {name.lower() for name in taken}

    def new(self, wanted: str) -> str:
        numbered = (f"{wanted}_{count}" for count in itertools.count(2))
        name = next(each for each in itertools.chain([wanted], numbered) if each.lower() not in self.taken)
        self.taken.add(name.lower())
        return name


def parameter_names(parameters: Iterable[str]) -> dict[str, str]:
    """Prefix them, so that none is a word of the simulator. Those that would collide there are numbered."""
    plain = {name: plain_name(name) for name in parameters}
    folded = [each.lower() for each in plain.values()]
    return {
        name: f"p_{each}" if folded.count(folded[i]) == 1 else f"p{i}_{each}"
        for i, (name, each) in enumerate(plain.items())
    }


def check_length(text: str, language: str) -> None:
    if len(text) > _LONGEST_EXPRESSION:
        raise DevsimError(
            f"export: an equation is too long for {language} once its named quantities are written out."
        )


def operation_text(node: Node, args: Sequence[str], target: Target) -> str:
    """Return a constant, or an operation on `args`, in the notation of C, which both languages follow."""
    if node.is_constant:
        return f"({node.value!r})" if node.value < 0 else repr(float(node.value))
    if node.op in _SIGNS:
        return f"({args[0]} {_SIGNS[node.op]} {args[1]})"
    if node.op in _FORMS:
        return _FORMS[node.op].format(*args)
    return f"{name_in(target, node.op) if node.op in FUNCTIONS else node.op}({', '.join(args)})"
