"""Expressions written out for people: as text for messages, as MathML for reports."""

from __future__ import annotations

from html import escape

from devsim.physics.expression import COMPARISONS, Node, apply
from devsim.physics.parser import PI

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "and": "and", "or": "or"} | COMPARISONS
_BINDING = {"or": 1, "and": 2, "not": 3, "add": 5, "sub": 5, "mul": 6, "div": 6, "neg": 7, "pow": 8}
_BINDING |= dict.fromkeys(COMPARISONS, 4)
_TYPESET = {"sub": "−", "mul": "⋅", "le": "≤", "ge": "≥", "eq": "=", "ne": "≠"}
_LETTERS = (
    "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi rho sigma tau phi chi psi omega"
)
_GREEK = dict(zip(_LETTERS.split(), "αβγδεζηθκλμνξρστφχψω", strict=True))
_GREEK |= {name.title(): letter.upper() for name, letter in _GREEK.items() if letter in "γδθλξσφψω"}


def _needs_brackets(parent: Node, position: int) -> bool:
    outer, inner = _BINDING[parent.op], _BINDING.get(parent.args[position].op, 9)
    return inner < outer or (inner == outer and position == (0 if parent.op == "pow" else 1))


def as_text(node: Node) -> str:
    """Return text that parses back to `node`."""
    if not node.args:
        return "pi" if node is PI else str(node.value).removesuffix(".0" if node.is_constant else "")
    parts = [as_text(arg) for arg in node.args]
    if node.op not in _BINDING:
        return f"{node.op}({', '.join(parts)})"
    parts = [f"({part})" if _needs_brackets(node, i) else part for i, part in enumerate(parts)]
    if len(parts) == 1:
        return ("-" if node.op == "neg" else "not ") + parts[0]
    return f" {_SIGNS[node.op]} ".join(parts)


def name_as_mathml(name: str) -> str:
    stem, _, index = (_GREEK.get(part) or escape(part) for part in name.partition("_"))
    return f"<msub><mi>{stem}</mi><mtext>{index}</mtext></msub>" if index else f"<mi>{stem}</mi>"


def as_mathml(node: Node) -> str:
    """Return one MathML element; the caller adds the enclosing <math>."""
    if node.op == "symbol":
        return name_as_mathml(node.value)
    if not node.args:
        return "<mi>π</mi>" if node is PI else f"<mn>{as_text(node)}</mn>"
    if node.op == "div" and node.args[0].op == "div":  # a stack of equal bars would be ambiguous
        (above, first), second = node.args[0].args, node.args[1]
        return as_mathml(apply("div", above, apply("mul", first, second)))
    parts = [as_mathml(arg) for arg in node.args]
    if node.op in ("div", "sqrt"):
        tag = "mfrac" if node.op == "div" else "msqrt"
        return f"<{tag}>{''.join(parts)}</{tag}>"
    if node.op not in _BINDING:
        return f"<mrow><mi>{node.op}</mi>{_bracket('<mo>,</mo>'.join(parts))}</mrow>"
    if node.op == "pow":
        return f"<msup>{_bracket(parts[0]) if node.args[0].args else parts[0]}{parts[1]}</msup>"
    parts = [_bracket(part) if _needs_brackets(node, i) else part for i, part in enumerate(parts)]
    if len(parts) == 1:
        return f"<mrow><mo>{'−' if node.op == 'neg' else 'not&#160;'}</mo>{parts[0]}</mrow>"
    return f"<mrow>{parts[0]}<mo>{escape(_TYPESET.get(node.op, _SIGNS[node.op]))}</mo>{parts[1]}</mrow>"


def _bracket(inner: str) -> str:
    return f"<mrow><mo>(</mo>{inner}<mo>)</mo></mrow>"
