"""Compile a kernel, written in the Python that `language` describes, to LLVM text."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import math
import typing
from collections import ChainMap, Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from devsim.compiler.llvm import language
from devsim.compiler.llvm.masked import MaskedWriter, Variable

_OPERATIONS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Mod: "mod", ast.USub: "neg",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
    ast.And: "and", ast.Or: "or", ast.Not: "not",
}  # fmt: skip
_FUNCTIONS = {abs: "abs", math.sqrt: "sqrt", math.floor: "floor", math.sin: "sin", math.cos: "cos"}

_VARIABLES = "#variables"  # in a scope: the names that need storage
Scope = ChainMap[str, Any]


@dataclass(frozen=True)
class _Argument:
    fields: dict[str, Any]
    defaults: dict[str, Any]


def given_fields(argument: type) -> list[str]:
    """Return the fields that the caller passes, in order."""
    return [name for name in argument.__annotations__ if not hasattr(argument, name)]


def kernel_text(kernel: Callable[[Any], None], lanes: int, known: Mapping[str, Any]) -> str:
    """Define `kernel(address of the given fields)`.

    Fields that are `known` are built in: a number, a function's name, a tuple for `Ints`, or a length for `Floats`.
    Loops of known length are then unrolled, and the work space can live in registers.
    """
    writer = MaskedWriter(lanes, unroll=bool(known))
    argument = next(iter(typing.get_type_hints(kernel).values()))
    hints = typing.get_type_hints(argument)
    fields: dict[str, Any] = {}
    for index, name in enumerate(given_fields(argument)):
        if name not in known:
            fields[name] = writer.given(index, hints[name])
        else:
            fields[name] = writer.work_space(known[name]) if hints[name] is language.Floats else known[name]
    defaults = {name: getattr(argument, name) for name in hints if name not in fields}
    fields |= {name: writer.variable(default) for name, default in defaults.items()}
    _Translator(writer).inline(kernel, [_Argument(fields, defaults)])
    return writer.finished("kernel")


@functools.cache
def _definition(function: Callable[..., Any]) -> ast.FunctionDef:
    [definition] = ast.parse(inspect.getsource(function)).body
    assert isinstance(definition, ast.FunctionDef)
    return definition


@functools.cache
def _assigned_again(function: Callable[..., Any]) -> set[str]:
    nodes = list(ast.walk(_definition(function)))
    counts = Counter(
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )
    return {name for name, count in counts.items() if count > 1}


class _Translator:
    def __init__(self, writer: MaskedWriter) -> None:
        self.writer = writer

    def inline(self, function: Any, arguments: list[Any]) -> Any:
        definition = _definition(function)
        names = dict(zip((each.arg for each in definition.args.args), arguments, strict=True))
        names[_VARIABLES] = _assigned_again(function)
        scope, last = ChainMap(names, function.__globals__, vars(builtins)), definition.body[-1]
        for statement in definition.body[: -1 if isinstance(last, ast.Return) else None]:
            self.statement(statement, scope)
        return self.value(last.value, scope) if isinstance(last, ast.Return) and last.value else None

    def block(self, statements: list[ast.stmt], scope: Scope, **names: Any) -> None:
        inner = scope.new_child(names)
        for statement in statements:
            self.statement(statement, inner)

    def statement(self, node: ast.stmt, scope: Scope) -> None:
        writer = self.writer
        match node:
            case ast.Expr():
                self.value(node.value, scope)
            case ast.Assign():
                value = self.value(node.value, scope)
                for target in node.targets:
                    self.assign(target, value, scope)
            case ast.AugAssign():
                self.assign(
                    node.target, self.value(ast.BinOp(node.target, node.op, node.value), scope), scope
                )
            case ast.If():
                otherwise = (lambda: self.block(node.orelse, scope)) if node.orelse else None
                writer.branch(self.value(node.test, scope), lambda: self.block(node.body, scope), otherwise)
            case ast.While(orelse=[]):
                writer.repeat(lambda: self.value(node.test, scope), lambda: self.block(node.body, scope))
            case ast.For(target=ast.Name(id=name), iter=ast.Call(func=ast.Name(id="range"), args=ends)):
                bounds = [self.value(end, scope) for end in ends]
                writer.count(bounds, lambda index: self.block(node.body, scope, **{name: index}))
            case ast.For(target=ast.Name(id=name)):
                for item in self.value(node.iter, scope):
                    self.block(node.body, scope, **{name: item})
            case _:
                raise SyntaxError(f"a kernel cannot contain {ast.unparse(node)!r}")

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        match target:
            case ast.Tuple():
                for each, item in zip(target.elts, value, strict=True):
                    self.assign(each, item, scope)
            case ast.Name(id=name) if not any(name in names for names in scope.maps[:-2]):
                scope[name] = self.writer.variable(value) if name in scope[_VARIABLES] else value
            case ast.Name(id=name):
                self.writer.assign(scope[name], value)
            case ast.Attribute():
                self.writer.assign(self.value(target.value, scope).fields[target.attr], value)
            case ast.Subscript():
                self.writer.write(self.value(target.value, scope), self.value(target.slice, scope), value)

    def value(self, node: ast.expr, scope: Scope) -> Any:
        """Return a `Value`, or a plain Python object if it is known while compiling."""
        apply = self.writer.apply

        def each(*nodes: ast.expr) -> list[Any]:
            return [self.value(child, scope) for child in nodes]

        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.current(scope[node.id])
            case ast.Tuple():
                return tuple(each(*node.elts))
            case ast.Attribute():
                return self.called(getattr, [*each(node.value), node.attr])
            case ast.Subscript():
                return self.writer.read(*each(node.value, node.slice))
            case ast.BinOp(op=ast.Add(), right=ast.BinOp(op=ast.Mult()) as product):
                return self.writer.fused(*each(node.left, product.left, product.right))
            case ast.BinOp():
                return apply(_OPERATIONS[type(node.op)], *each(node.left, node.right))
            case ast.UnaryOp():
                return apply(_OPERATIONS[type(node.op)], *each(node.operand))
            case ast.BoolOp():
                return functools.reduce(
                    functools.partial(apply, _OPERATIONS[type(node.op)]), each(*node.values)
                )
            case ast.Compare():
                sides = each(node.left, *node.comparators)
                tests = [apply(_OPERATIONS[type(op)], *sides[i : i + 2]) for i, op in enumerate(node.ops)]
                return functools.reduce(functools.partial(apply, "and"), tests)
            case ast.IfExp():
                return apply("where", *each(node.test, node.body, node.orelse))
            case ast.Call(keywords=[]):
                return self.called(self.value(node.func, scope), each(*node.args))
        raise SyntaxError(f"a kernel cannot contain {ast.unparse(node)!r}")

    def current(self, found: Any) -> Any:
        return self.writer.load(found.kind, found.address) if isinstance(found, Variable) else found

    def called(self, function: Any, args: list[Any]) -> Any:
        writer, apply = self.writer, self.writer.apply
        if function is getattr:
            return self.current(args[0].fields[args[1]] if isinstance(args[0], _Argument) else getattr(*args))
        if function in _FUNCTIONS:
            return apply(_FUNCTIONS[function], *args)
        if function in (min, max):  # as in Python, a NaN stays only if it comes first
            better = "lt" if function is min else "gt"
            return functools.reduce(
                lambda best, other: apply("where", apply(better, other, best), other, best), args
            )
        if function is math.isfinite:
            return apply("lt", apply("abs", *args), math.inf)
        if function is language.lane:
            return writer.lane_numbers()
        if function is language.call:
            address, values, out = args
            target = (
                f"@{address}"
                if isinstance(address, str)
                else writer.emit(f"inttoptr i64 {address.text} to ptr")
            )
            return writer.lines.append(f"call void {target}(ptr {values.address}, ptr {out.address})")
        if function is language.reset:
            for name, value in args[0].defaults.items():
                writer.assign(args[0].fields[name], value)
            return None
        return self.inline(function, args)
