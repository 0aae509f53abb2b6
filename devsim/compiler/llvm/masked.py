"""Variables, arrays and control flow for lanes that may each go their own way."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from devsim.compiler.llvm.language import Floats, Ints
from devsim.compiler.llvm.writer import Kind, Value, Writer, hexadecimal

_WHOLE = {"add": "add", "sub": "sub", "mul": "mul", "mod": "srem"}
_WHOLE_TESTS = {"lt": "slt", "le": "sle", "gt": "sgt", "ge": "sge", "eq": "eq", "ne": "ne"}
_FOLDED = {name: getattr(operator, name) for name in (*_WHOLE, *_WHOLE_TESTS, "neg")} | {
    "div": operator.truediv
}


@dataclass(frozen=True)
class Variable:
    kind: Kind
    address: str
    mask: Value | None  # the lanes in which it exists


@dataclass(frozen=True)
class Array:
    kind: type  # Floats, Ints or Table
    address: str


def _kind(value: Any) -> Kind:
    if isinstance(value, Value):
        return value.kind
    return "flag" if isinstance(value, bool) else "int" if isinstance(value, int) else "float"


class MaskedWriter(Writer):
    """Takes `Value`s and plain numbers alike."""

    def __init__(self, lanes: int, unroll: bool) -> None:
        super().__init__(lanes)
        self.unroll = unroll
        self.mask: Value | None = None  # the lanes whose turn it is; None for all
        self._stack: list[str] = []

    def finished(self, name: str) -> str:
        head = f'define void @{name}(ptr %given) nounwind "min-legal-vector-width"="512" {{'
        self.lines = [head, *self._stack, *self.lines, "ret void", "}"]
        return self.text()

    def given(self, index: int, kind: type) -> Value | Array:
        address = self.emit(f"getelementptr i64, ptr %given, i64 {index}")
        if kind is int:
            return self.load("int", address)
        if kind is float:
            return self._spread(address)
        return Array(kind, self.emit(f"load ptr, ptr {address}"))

    def work_space(self, length: int) -> Array:
        array, block = Array(Floats, f"%{self.name()}"), f"[{length} x {self.types['float']}]"
        self._stack += [
            f"{array.address} = alloca {block}",
            f"store {block} zeroinitializer, ptr {array.address}",
        ]
        return array

    def _spread(self, address: str, how: str = "") -> Value:
        return Value("float", self.broadcast("double", self.emit(f"load {how} double, ptr {address}")))

    def lane_numbers(self) -> Value:
        numbers = ", ".join(f"double {lane}.0" for lane in range(self.lanes))
        return Value("float", f"<{numbers}>" if self.lanes > 1 else "0.0")

    def cast(self, value: Any, kind: Kind) -> Value:
        if not isinstance(value, Value):
            if kind in ("int", "flag") and _kind(value) == kind:
                return Value(kind, str(value).lower())
            if kind in ("float", "mask"):
                return self.constant(float(value) if kind == "float" else bool(value))
        elif value.kind == kind:
            return value
        match _kind(value), kind:
            case "int", "float":
                return Value(kind, self.broadcast("double", self.emit(f"sitofp i64 {value.text} to double")))
            case "flag", "mask":
                return Value(kind, self.broadcast("i1", value.text))
            case "int" | "float", "flag" | "mask":
                return self.cast(self.apply("ne", value, 0), kind)
        raise TypeError(f"a kernel cannot take {value} for a {kind}")

    def apply(self, op: str, *args: Any) -> Any:
        if op in _FOLDED and not any(isinstance(arg, Value) for arg in args):
            return _FOLDED[op](*args)
        if op == "where" and not isinstance(args[0], Value):
            return args[1] if args[0] else args[2]
        kinds = {_kind(arg) for arg in args}
        if kinds == {"int"} and (op in _WHOLE or op in _WHOLE_TESTS):
            operands = ", ".join(self.cast(arg, "int").text for arg in args)
            if op in _WHOLE:
                return Value("int", self.emit(f"{_WHOLE[op]} i64 {operands}"))
            return Value("flag", self.emit(f"icmp {_WHOLE_TESTS[op]} i64 {operands}"))
        if op in ("and", "or") and any(not isinstance(a, Value) and bool(a) == (op == "or") for a in args):
            return op == "or"
        if op in ("and", "or", "not"):
            shared = op != "not" and kinds <= {"int", "flag"}
            return self.operation(op, *(self.cast(arg, "flag" if shared else "mask") for arg in args))
        if op == "where":
            kind: Kind = "mask" if _kind(args[1]) in ("mask", "flag") else "float"
            return self.operation(op, self.cast(args[0], "mask"), *(self.cast(arg, kind) for arg in args[1:]))
        return self.operation(op, *(self.cast(arg, "float") for arg in args))

    def fused(self, addend: Any, left: Any, right: Any) -> Any:
        if _kind(left) == _kind(right) == "int":
            return self.apply("add", addend, self.apply("mul", left, right))
        return self.apply("fma", left, right, addend)

    def variable(self, value: Any) -> Variable:
        kind: Kind = "mask" if _kind(value) == "flag" else _kind(value)
        variable = Variable(kind, f"%{self.name()}", self.mask)
        self._stack.append(f"{variable.address} = alloca {self.types[kind]}")
        self.assign(variable, value)
        return variable

    def assign(self, variable: Variable, value: Any) -> None:
        new = self.cast(value, variable.kind)
        if self.mask and self.mask is not variable.mask and variable.kind != "int":
            new = self.operation("where", self.mask, new, self.load(variable.kind, variable.address))
        self.store(new, variable.address)

    def read(self, array: Array | tuple[float, ...], index: Any) -> Any:
        if isinstance(array, tuple):
            if not isinstance(index, Value):
                return array[index]
            name, cells = f"@table{id(array)}", ", ".join(f"double {hexadecimal(cell)}" for cell in array)
            self.declarations[f"{name} = private constant [{len(array)} x double] [{cells}]"] = None
            return self._spread(self.emit(f"getelementptr double, ptr {name}, i64 {index.text}"))
        if array.kind is Floats:
            return self.load("float", self.slot(array.address, self.cast(index, "int").text))
        if _kind(index) == "int" or array.kind is Ints:
            address = self.emit(f"getelementptr i64, ptr {array.address}, i64 {self.cast(index, 'int').text}")
            # Volatile, since another thread may have changed it.
            return self.load("int", address) if array.kind is Ints else self._spread(address, "volatile")
        places, wide = self._places(array, index), self.types["float"]
        if self.lanes == 1:
            return self.load("float", places[0][1])
        gather = f"llvm.masked.gather.{self.suffix}.v{self.lanes}p0"
        return Value("float", self.call(wide, gather, *places, (wide, "zeroinitializer")))

    def write(self, array: Array, index: Any, value: Any) -> None:
        if array.kind is Floats:
            self.assign(
                Variable("float", self.slot(array.address, self.cast(index, "int").text), None), value
            )
            return
        new, places = self.cast(value, "float"), self._places(array, index)
        if self.lanes == 1:
            self.store(new, places[0][1])
        else:
            scatter = f"llvm.masked.scatter.{self.suffix}.v{self.lanes}p0"
            self.call("void", scatter, (self.types["float"], new.text), *places)

    def _places(self, table: Array, index: Any) -> list[tuple[str, str]]:
        """Return the arguments of a gather or a scatter: addresses, alignment and mask."""
        whole = self.emit(f"fptosi {self.typed(self.cast(index, 'float'))} to {self.vector('i64')}")
        addresses = self.emit(f"getelementptr double, ptr {table.address}, {self.vector('i64')} {whole}")
        mask = self.mask or self.constant(True)
        return [(self.vector("ptr"), addresses), ("i32", "8"), (self.types["mask"], mask.text)]

    def _label(self, name: str) -> None:
        self.lines += [f"br label %{name}", f"{name}:"]

    def _if_any(self, condition: Any, body: Callable[[], None], then: str | None = None) -> None:
        """Run `body` for the lanes in which `condition` holds, if there are any; and go on at `then`."""
        outer, inside, after = self.mask, self.name(), self.name()
        if _kind(condition) in ("int", "flag"):
            test = self.cast(condition, "flag").text
        elif self.lanes == 1:
            test = self.cast(condition, "mask").text
        else:
            self.mask = self.apply("and", condition, outer or True)
            bits = self.emit(f"bitcast {self.typed(self.mask)} to i{self.lanes}")
            test = self.emit(f"icmp ne i{self.lanes} {bits}, 0")
        self.lines += [f"br i1 {test}, label %{inside}, label %{after}", f"{inside}:"]
        body()
        self.lines += [f"br label %{then or after}", f"{after}:"]
        self.mask = outer

    def branch(self, condition: Any, body: Callable[[], None], otherwise: Callable[[], None] | None) -> None:
        if not isinstance(condition, Value):
            if chosen := body if condition else otherwise:
                chosen()
            return
        self._if_any(condition, body)
        if otherwise and _kind(condition) in ("int", "flag"):
            self._if_any(
                Value("flag", self.emit(f"xor i1 {self.cast(condition, 'flag').text}, true")), otherwise
            )
        elif otherwise:
            self._if_any(self.apply("not", condition), otherwise)

    def repeat(self, condition: Callable[[], Any], body: Callable[[], None]) -> None:
        """A lane that has left the loop changes nothing of its own, so its condition must go on failing."""
        self._label(head := self.name())
        self._if_any(condition(), body, head)

    def count(self, bounds: list[Any], body: Callable[[Value | int], None]) -> None:
        """Loop over range(*bounds); a step must be a constant."""
        start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]
        if self.unroll and not isinstance(start, Value) and not isinstance(stop, Value):
            for number in range(start, stop, step):
                body(number)
            return
        counter = self.variable(start)
        self._label(head := self.name())
        index = self.load("int", counter.address)

        def once() -> None:
            body(index)
            self.assign(counter, self.apply("add", index, step))

        self._if_any(self.apply("lt" if step > 0 else "gt", index, stop), once, head)
