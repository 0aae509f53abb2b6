"""When the sparse product is quicker than the dense one.

A rule, and not a timing, so that every run takes the same path and gives the same bits. The costs are
nanoseconds on one core with AVX-512, beside MKL. Only their ratios matter, and narrower vectors favour
the sparse product.
"""

from __future__ import annotations

import functools
import platform
import sys
from typing import Literal

from devsim.engine.sparse import block_rows
from devsim.engine.sparse_source import VECTOR_BYTES

Work = Literal["pack and forward", "forward", "gradient"]

# For each vector. Apple's matrix unit is allowed a factor of four, which is a guess.
_MULTIPLY = 0.06 if (sys.platform, platform.machine()) == ("darwin", "arm64") else 0.24
_ADD, _PASS_OVER_SUMS = 0.45, 2.0
_LAUNCH = 160_000  # Python's part, times four since it does not shrink with more threads
# What the sparse product costs more than the dense one, for each input and for each weight. The dense
# product reads its input as floats, and the dense gradient must first unpack them.
_EXTRA = {"pack and forward": (0.0, 0.1), "forward": (-0.25, 0.1), "gradient": (-0.45, 0.75)}
_LIST = 0.3  # for each spike


@functools.lru_cache(maxsize=1024)
def break_even(work: Work, rows: int, inputs: int, outputs: int, item: int) -> float:
    """Return the share of spikes [rows, inputs] below which the sparse product wins. It is negative if none."""
    vectors, values = -(-outputs * item // VECTOR_BYTES), rows * inputs
    lists, depth = (inputs, rows) if work == "gradient" else (rows, inputs)
    for_input, for_weight = _EXTRA[work]
    saved = (_MULTIPLY * vectors - for_input) * values - for_weight * inputs * outputs * item / 4
    saved -= _LAUNCH + _PASS_OVER_SUMS * vectors * lists * -(-depth // block_rows(depth, 1.0))
    return saved / ((_ADD * vectors + _LIST) * values)
