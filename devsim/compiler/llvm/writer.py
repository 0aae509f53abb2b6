"""Write LLVM's text form. A float is one double or a vector of `lanes` of them, and rounds alike in both."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Literal

from devsim.physics.functions import name_in

# A float and a mask have a value in each lane; an int and a flag have one for all.
Kind = Literal["float", "mask", "int", "flag"]

_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_COMPARISONS = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge", "eq": "oeq", "ne": "une"}
INSTRUCTIONS = ("fabs", "sqrt", "rint", "floor")  # the functions that processors have


@dataclass(frozen=True)
class Value:
    kind: Kind
    text: str


def hexadecimal(number: float) -> str:
    return "0x" + struct.pack(">d", number).hex()


def joined(*texts: str) -> str:
    """Return several modules as one, which may declare or define a helper only once."""
    lines = "".join(texts).splitlines()
    declarations = dict.fromkeys(line for line in lines if line.startswith("declare") or "noinline" in line)
    return "\n".join([*declarations, *(line for line in lines if line not in declarations)])


class Writer:
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.types = {"float": self.vector("double"), "mask": self.vector("i1"), "int": "i64", "flag": "i1"}
        self.suffix = f"v{lanes}f64" if lanes > 1 else "f64"
        self._count = 0

    def text(self) -> str:
        return "\n".join([*self.declarations, *self.lines, ""])

    def vector(self, element: str) -> str:
        return f"<{self.lanes} x {element}>" if self.lanes > 1 else element

    def name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def emit(self, instruction: str) -> str:
        """Return the name of its result."""
        self.lines.append(f"%{(name := self.name())} = {instruction}")
        return f"%{name}"

    def typed(self, value: Value) -> str:
        return f"{self.types[value.kind]} {value.text}"

    def constant(self, number: float | bool) -> Value:
        element, text = (
            ("i1", str(number).lower()) if isinstance(number, bool) else ("double", hexadecimal(number))
        )
        text = f"splat ({element} {text})" if self.lanes > 1 else text
        return Value("mask" if element == "i1" else "float", text)

    def broadcast(self, element: str, scalar: str) -> str:
        if self.lanes == 1:
            return scalar
        wide = self.vector(element)
        first = self.emit(f"insertelement {wide} poison, {element} {scalar}, i32 0")
        return self.emit(f"shufflevector {wide} {first}, {wide} poison, {self.vector('i32')} zeroinitializer")

    def call(self, result: str, function: str, *arguments: tuple[str, str]) -> str:
        """Each argument is (type, value)."""
        self.declarations[f"declare {result} @{function}({', '.join(kind for kind, _ in arguments)})"] = None
        call = f"call {result} @{function}({', '.join(map(' '.join, arguments))})"
        if result != "void":
            return self.emit(call)
        self.lines.append(call)
        return ""

    def slot(self, array: str, index: str | int) -> str:
        """Return the address of a float in an array of floats."""
        return self.emit(f"getelementptr {self.types['float']}, ptr {array}, i64 {index}")

    def load(self, kind: Kind, address: str) -> Value:
        return Value(kind, self.emit(f"load {self.types[kind]}, ptr {address}, align 8"))

    def store(self, value: Value, address: str) -> None:
        self.lines.append(f"store {self.typed(value)}, ptr {address}, align 8")

    def operation(self, op: str, *args: Value) -> Value:
        """Apply an operation of the expression graph, or "fma" or "floor", to floats and masks."""
        first, last = self.typed(args[0]), args[-1].text
        if op in _ARITHMETIC:
            return Value("float", self.emit(f"{_ARITHMETIC[op]} {first}, {last}"))
        if op in _COMPARISONS:
            return Value("mask", self.emit(f"fcmp {_COMPARISONS[op]} {first}, {last}"))
        if op in ("and", "or"):
            return Value(args[0].kind, self.emit(f"{op} {first}, {last}"))
        if op == "not":
            return Value("mask", self.emit(f"xor {first}, {self.constant(True).text}"))
        if op == "neg":
            return Value("float", self.emit(f"fneg {first}"))
        if op == "where":
            return Value(args[1].kind, self.emit(f"select {', '.join(map(self.typed, args))}"))
        name = {"fma": "fmuladd", "floor": "floor", "pow": "pow"}.get(op) or str(name_in("c", op))
        if name in (*INSTRUCTIONS, "fmuladd"):
            wide = self.types["float"]
            return Value(
                "float", self.call(wide, f"llvm.{name}.{self.suffix}", *((wide, a.text) for a in args))
            )
        return self._library_call(name, args)

    def _library_call(self, name: str, args: tuple[Value, ...]) -> Value:
        if self.lanes == 1:
            return Value("float", self.call("double", name, *(("double", arg.text) for arg in args)))
        # One loop over the lanes for each function, out of line, so that models stay quick to compile.
        wide, names = self.types["float"], "ab"[: len(args)]
        self.declarations[f"declare double @{name}({', '.join(['double'] * len(args))})"] = None
        spills = "".join(f"%{n}s = alloca {wide} store {wide} %{n}, ptr %{n}s " for n in names)
        loads = "".join(
            f"%{n}p = getelementptr double, ptr %{n}s, i64 %i %{n}i = load double, ptr %{n}p " for n in names
        )
        self.declarations[
            f"define internal {wide} @each.{name}({', '.join(f'{wide} %{n}' for n in names)}) noinline {{ "
            f"entry: {spills}br label %loop loop: %i = phi i64 [0, %entry], [%next, %loop] {loads}"
            f"%r = call double @{name}({', '.join(f'double %{n}i' for n in names)}) store double %r, ptr %ap "
            f"%next = add i64 %i, 1 %more = icmp ult i64 %next, {self.lanes} br i1 %more, label %loop, label %end "
            f"end: %all = load {wide}, ptr %as ret {wide} %all }}"
        ] = None
        return Value("float", self.emit(f"call {wide} @each.{name}({', '.join(map(self.typed, args))})"))
