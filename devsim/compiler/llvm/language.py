"""The part of Python that kernels are written in. `translate` compiles it; it is never run as Python.

A kernel describes one device, and is compiled to run several in the lanes of a vector. A `float` or a `bool` has its
own value in each lane, and an `int` is shared. Where lanes disagree about an `if` or a `while`, both ways are taken,
and assignments reach only the lanes whose turn it is.

- Statements: assignment, `if`, `while`, `for` over a `range` or a constant tuple, and `return` as the last one.
- A variable keeps its type, and ends with the block in which it was first assigned. Write 0.0 for a float.
- `and`, `or` and `a if c else b` evaluate both sides. `a + b * c` is fused where the processor can.
- Calls are inlined. There are `abs`, `min`, `max`, `getattr`, `math.isfinite`, `floor`, `sqrt`, `sin` and `cos`.
- The kernel's one argument has the fields that its class annotates. One with a default is a variable; the others
  come from the caller, as eight bytes each, in order.
"""

from __future__ import annotations

from typing import Any


class Floats(list[float]):
    """Work space: each lane has its own floats."""


class Ints(list[int]):
    """Constants that all lanes share."""


class Table:
    """Floats that all lanes share. With a `float` for an index, each lane reads or writes a place of its own."""

    def __getitem__(self, index: float) -> float:
        raise NotImplementedError

    def __setitem__(self, index: float, value: float) -> None:
        raise NotImplementedError


def lane() -> float:
    """Return each lane's number, from 0."""
    raise NotImplementedError


def call(address: int, values: Floats, out: Floats) -> None:
    """Call a function of `expressions`. It overwrites `out` in every lane, whether it is their turn or not."""
    raise NotImplementedError


def reset(argument: Any) -> None:
    """Give the argument's variables their defaults."""
    raise NotImplementedError
