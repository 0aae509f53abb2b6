"""Write LLVM functions with Python's operators and `with` blocks, for kernels that no model changes.

They compile in a tenth of Numba's time. Addresses are whole numbers, and a vector may be of any length:
LLVM splits it into the registers that the processor has, and it rounds alike on all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from llvmlite import ir

I1, I8, I16, I32, I64 = map(ir.IntType, (1, 8, 16, 32, 64))


def constant(kind: Any, value: Any) -> Any:
    """A number fills all lanes of a vector; a list gives each."""
    if not isinstance(kind, ir.VectorType):
        return kind(value)
    return kind([kind.element(each) for each in (value if isinstance(value, list) else [value] * kind.count)])


def _is_float(kind: Any) -> bool:
    return not isinstance(getattr(kind, "element", kind), ir.IntType)


def _suffix(kind: Any) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else str(kind)


def _arithmetic(whole: str, real: str = "") -> Callable[[Value, Any], Value]:
    def apply(a: Value, b: Any) -> Value:
        return a.code.emit(real if _is_float(a.kind) else whole, a, a.code.value(b, a.kind))

    return apply


def _comparison(sign: str) -> Callable[[Value, Any], Value]:
    real = "fcmp_unordered" if sign == "!=" else "fcmp_ordered"
    return lambda a, b: a.code.emit(
        real if _is_float(a.kind) else "icmp_signed", sign, a, a.code.value(b, a.kind)
    )


class Value:
    """A number or a vector in the function being written."""

    def __init__(self, code: Function, raw: Any) -> None:
        self.code, self.raw, self.kind = code, raw, raw.type

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __floordiv__, __mod__ = _arithmetic("sub", "fsub"), _arithmetic("udiv"), _arithmetic("urem")
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __ge__, equals, differs = map(_comparison, ("<", ">=", "==", "!="))

    def at_most(self, bound: Any) -> Value:
        return self.code.where(self < bound, self, bound)

    def to(self, kind: Any) -> Value:
        """Convert a whole number without a sign to another width."""
        return self.code.emit("zext" if kind.width > self.kind.width else "trunc", self, kind)

    def view(self, kind: Any) -> Value:
        return self.code.emit("bitcast", self, kind)

    def bit_count(self) -> Value:
        return self.code.intrinsic(f"ctpop.{_suffix(self.kind)}", self.kind, self)

    def shuffled(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """Pick lanes of this vector followed by `other`."""
        picks = constant(ir.VectorType(I32, len(lanes)), list(lanes))
        return self.code.emit("shuffle_vector", self, other or self, picks)

    def splat(self, lanes: int) -> Value:
        return self.view(ir.VectorType(self.kind, 1)).shuffled([0] * lanes)


class Variable:
    """A value that changes as the function runs."""

    def __init__(self, code: Function, first: Any) -> None:
        self.code, first = code, code.value(first)
        self.kind = first.kind
        with code.builder.goto_entry_block():
            self._place = code.builder.alloca(self.kind)
        self.value = first

    @property
    def value(self) -> Value:
        return self.code.emit("load", self._place)

    @value.setter
    def value(self, new: Any) -> None:
        self.code.builder.store(self.code.value(new, self.kind).raw, self._place)


class Function:
    """A function of whole numbers that returns nothing. Write its body inside a `with` block."""

    def __init__(self, module: Any, name: str, arguments: int) -> None:
        self.module = module
        self.function = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64] * arguments), name)
        self.function.attributes.add("noinline")
        self.arguments = [Value(self, argument) for argument in self.function.args]
        self.builder = ir.IRBuilder(self.function.append_basic_block())

    def __enter__(self) -> Function:
        return self

    def __exit__(self, *_: Any) -> None:
        self.builder.ret_void()

    def emit(self, instruction: str, *operands: Any) -> Value:
        raw = (each.raw if isinstance(each, Value) else each for each in operands)
        return Value(self, getattr(self.builder, instruction)(*raw))

    def value(self, given: Any, kind: Any = I64) -> Value:
        return given if isinstance(given, Value) else Value(self, constant(kind, given))

    def variable(self, first: Any) -> Variable:
        return Variable(self, first)

    def where(self, condition: Value, a: Any, b: Any) -> Value:
        chosen = self.value(a)
        return self.emit("select", condition, chosen, self.value(b, chosen.kind))

    def call(self, callee: Function, *arguments: Any) -> None:
        self.builder.call(callee.function, [self.value(each).raw for each in arguments])

    def intrinsic(self, name: str, result: Any, *arguments: Value) -> Value:
        signature, name = ir.FunctionType(result, [each.kind for each in arguments]), f"llvm.{name}"
        callee = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.emit("call", callee, [each.raw for each in arguments])

    def _pointer(self, address: Value, kind: Any) -> Value:
        return self.emit("inttoptr", address, kind.as_pointer())

    def load(self, address: Value, kind: Any = I64) -> Value:
        return Value(self, self.builder.load(self._pointer(address, kind).raw, align=1))

    def store(self, address: Value, given: Any) -> None:
        value = self.value(given)
        self.builder.store(value.raw, self._pointer(address, value.kind).raw, align=1)

    def copy_lanes(self, source: Value, target: Value, kind: Any, count: Value) -> None:
        """Copy the first `count` lanes of a vector, and touch no memory beyond them."""
        lanes = self.value(list(range(kind.count)), ir.VectorType(I32, kind.count))
        mask, name, one = lanes < count.to(I32).splat(kind.count), f"{_suffix(kind)}.p0", self.value(1, I32)
        found = self.intrinsic(
            f"masked.load.{name}", kind, self._pointer(source, kind), one, mask, self.value(0, kind)
        )
        self.intrinsic(f"masked.store.{name}", ir.VoidType(), found, self._pointer(target, kind), one, mask)

    def prefetch(self, address: Value) -> None:
        """Start fetching a cache line into the second level. Any address is safe."""
        options = (self.value(option, I32) for option in (0, 2, 1))
        self.intrinsic("prefetch.p0", ir.VoidType(), self._pointer(address, I8), *options)

    def add_atomically(self, address: Value, amount: Any) -> Value:
        """Return what was there before."""
        return self.emit("atomic_rmw", "add", self._pointer(address, I64), self.value(amount), "monotonic")

    def table(self, name: str, kind: Any, entries: Sequence[Any]) -> Value:
        """Return the address of an array of constants."""
        array = ir.GlobalVariable(self.module, ir.ArrayType(kind, len(entries)), name)
        array.initializer = array.value_type([constant(kind, entry) for entry in entries])
        array.global_constant, array.linkage = True, "internal"
        return self.emit("ptrtoint", array, I64)

    def fields(self, names: Sequence[str]) -> tuple[Any, Any]:
        """Return the values and the addresses of the int64 fields that the first argument points to."""
        places = {name: self.arguments[0] + 8 * index for index, name in enumerate(names)}
        return SimpleNamespace(**{name: self.load(at) for name, at in places.items()}), SimpleNamespace(
            **places
        )

    def when(self, condition: Value) -> Any:
        return self.builder.if_then(condition.raw)

    def either(self, condition: Value) -> Any:
        """Enter it for two blocks: (then, otherwise)."""
        return self.builder.if_else(condition.raw)

    @contextmanager
    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, after = (self.function.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().raw, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    @contextmanager
    def range(self, begin: Any, end: Any, step: Any = 1) -> Iterator[Value]:
        index = self.variable(begin)
        with self.repeat_while(lambda: index.value < end):
            yield index.value
            index.value += step

    @contextmanager
    def tickets(self, counter: Value, count: Value) -> Iterator[Value]:
        """Loop over those of `count` tasks that this thread claims from a shared counter."""
        ticket = self.variable(self.add_atomically(counter, 1))
        with self.repeat_while(lambda: ticket.value < count):
            yield ticket.value
            ticket.value = self.add_atomically(counter, 1)
