"""How the GPU kernels divide neurons and time, and the scratch memory that follows. It needs no Triton."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import torch

from devsim.compiler.program import Program
from devsim.physics.expression import in_order

_SCRATCH_PER_STEP = 2  # values for each neuron, above which backward recomputes once more to store fewer


@dataclass(frozen=True)
class Tiling:
    window: int  # time steps unrolled
    block: int  # neurons for each program


@functools.lru_cache(maxsize=256)
def tiling_for(program: Program, dtype: torch.dtype) -> Tiling:
    """Return as much work for each thread as fits its registers."""
    weight = len(in_order(program.gradients.values())) * dtype.itemsize // 4
    if program.systems:  # Newton's loop outweighs any load
        return Tiling(2, 128)
    if weight <= 80 and dtype == torch.float32:  # in float64, the loads of so wide a window alone would spill
        return Tiling(8, 256)
    return Tiling(4, 128) if weight <= 250 else Tiling(2, 128)


def segments(program: Program, window: int, steps: int) -> tuple[int, int]:
    """Return the windows in a segment of backward, and how many sets of states it stores.

    It stores the start of each segment but the last, and of each window but the last in the segment at hand.
    """
    windows = -(-steps * program.substeps // window)
    if (windows - 1) * len(program.states) <= _SCRATCH_PER_STEP * steps:
        return windows, windows - 1
    length = math.isqrt(windows - 1) + 1
    return length, length - 1 + (windows - 1) // length


def backward_scratch(program: Program, steps: int, learn: bool) -> int:
    """Return the floats for each neuron and sample that backward holds beside its input and gradients."""
    _, stored = segments(program, tiling_for(program, torch.float32).window, steps)
    return stored * len(program.states) + learn * len(program.coefficients)
