"""Expressions as straight-line functions, which compile in milliseconds."""

from __future__ import annotations

from collections.abc import Sequence

from devsim.compiler.adjoint import written_out
from devsim.compiler.llvm.writer import INSTRUCTIONS, Value, Writer
from devsim.physics.expression import Node, in_order
from devsim.physics.functions import FUNCTIONS, name_in


def calls_library(roots: Sequence[Node]) -> bool:
    """Do they need a function that the processor lacks?"""
    ops = {node.op for node in in_order(written_out(roots, "c"))} - {"where"}
    return "pow" in ops or any(name_in("c", op) not in INSTRUCTIONS for op in ops & FUNCTIONS.keys())


def functions_text(functions: Sequence[Sequence[Node]], lanes: int, inlined: bool = False) -> str:
    """Define f0, f1... Each is f(values, out): the symbol `v7` reads values[7], and its roots fill `out`."""
    writer = Writer(lanes)
    for number, roots in enumerate(functions):
        head = f"void @f{number}(ptr noalias %values, ptr noalias %out) nounwind"
        writer.lines.append(f"define internal {head} alwaysinline {{" if inlined else f"define {head} {{")
        known: dict[Node, Value] = {}
        for position, root in enumerate(written_out(roots, "c")):
            for node in in_order([root], known):
                if node.op == "symbol":
                    known[node] = writer.load("float", writer.slot("%values", int(node.value[1:])))
                elif node.is_constant:
                    known[node] = writer.constant(node.value)
                else:
                    known[node] = writer.operation(node.op, *(known[arg] for arg in node.args))
            writer.store(known[root], writer.slot("%out", position))
        writer.lines += ["ret void", "}"]
    return writer.text()
