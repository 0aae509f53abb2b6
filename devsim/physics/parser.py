"""Text to expression, through `ast` and a whitelist. Nothing that a user wrote is ever run."""

from __future__ import annotations

import ast
import functools
import keyword
import math
import unicodedata
import warnings

from devsim.errors import DevsimError, quote, suggest
from devsim.physics.expression import Node, number
from devsim.physics.functions import FUNCTIONS

MAX_LENGTH = 2000
MAX_DEPTH = 100

_ARITY = {name: function.arity for name, function in FUNCTIONS.items() if function.public}
# The other functions reserve no name, since stored models may have a parameter such as `sign`.
_RESERVED = ("pi", "exp", "log", "sqrt", "tanh", "atanh", "atan", "sin", "cos", "abs", "min", "max", "where")
PI = Node("number", value=math.pi)

_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow",
    ast.USub: "neg", ast.Not: "not", ast.And: "and", ast.Or: "or",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip
_TYPOGRAPHY = str.maketrans({"^": "**", "−": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">="})
_GRAMMAR = f"Use names, numbers, + - * / **, comparisons, and, or, not, pi and {', '.join(_ARITY)}."


def check_name(name: str) -> None:
    """Refuse a name that an equation could not refer to."""
    if keyword.iskeyword(name) or name in _RESERVED:
        raise DevsimError(f"the name {name!r} is part of the language. Write another, such as '{name}_0'.")
    if not name.isidentifier() or name.startswith("_") or unicodedata.normalize("NFKC", name) != name:
        raise DevsimError(f"{quote(name)} is not a name. Write a letter, then letters, digits or '_'.")


def parse_expression(text: str) -> Node:
    """Return the expression as written, unsimplified."""
    if len(text) > MAX_LENGTH:
        raise DevsimError(f"longer than {MAX_LENGTH} characters. Split it into named quantities.")
    source = " ".join(text.translate(_TYPOGRAPHY).split())
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.replace("#", "$"), mode="eval")  # "#" would hide the rest
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise DevsimError(
            f"{quote(text)} is not an expression. Write '*' between factors, '==' to compare, "
            f"and a parameter for each value with a unit. {_GRAMMAR}"
        ) from None
    return _convert(tree.body, 0)


def _chain(op: str, nodes: list[Node]) -> Node:
    return functools.reduce(lambda left, right: Node(op, (left, right)), nodes)


def _convert(tree: ast.expr, depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise DevsimError(f"more than {MAX_DEPTH} operations deep. Split it into named quantities.")

    def each(*trees: ast.expr) -> list[Node]:
        return [_convert(child, depth + 1) for child in trees]

    match tree:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool) and value < 1e308:
            return number(value)
        case ast.Name(id=name):
            return PI if name == "pi" else Node("symbol", value=name)
        case ast.UnaryOp(op=ast.UAdd()):
            return each(tree.operand)[0]
        case ast.UnaryOp(op=unary) if type(unary) in _OPERATORS:
            return Node(_OPERATORS[type(unary)], each(tree.operand))
        case ast.BinOp(op=binary) if type(binary) in _OPERATORS:
            return Node(_OPERATORS[type(binary)], each(tree.left, tree.right))
        case ast.BoolOp():
            return _chain(_OPERATORS[type(tree.op)], each(*tree.values))
        case ast.Compare(ops=ops) if all(type(op) in _OPERATORS for op in ops):
            sides = each(tree.left, *tree.comparators)
            return _chain("and", [Node(_OPERATORS[type(op)], sides[i : i + 2]) for i, op in enumerate(ops)])
        case ast.Call(func=ast.Name(id=name), keywords=[]):
            if name not in _ARITY:
                raise DevsimError(f"{quote(name)} is not a function. {suggest(name, _ARITY)}")
            if name in ("min", "max") and len(tree.args) > 2:
                return _chain(name, each(*tree.args))
            if len(tree.args) != _ARITY[name]:
                raise DevsimError(f"{name}() got {len(tree.args)} arguments. Give it {_ARITY[name]}.")
            return Node(name, each(*tree.args))
    raise DevsimError(f"an equation cannot contain {quote(ast.unparse(tree))}. {_GRAMMAR}")
