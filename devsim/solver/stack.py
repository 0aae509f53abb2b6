"""Scratch arrays on the stack, which the compiler can keep in registers."""

from __future__ import annotations

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _zeros(*sizes: Any) -> Any:
    if not all(isinstance(size, types.IntegerLiteral) for size in sizes):
        return None
    shape, kind = [size.literal_value for size in sizes], types.Array(types.float64, len(sizes), "C")
    strides = [8 * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        block = ir.ArrayType(ir.DoubleType(), max(math.prod(shape), 1))
        cells = cgutils.alloca_once_value(builder, ir.Constant(block, None))
        array = context.make_array(kind)(context, builder)
        context.populate_array(
            array,
            data=builder.bitcast(cells, ir.DoubleType().as_pointer()),
            shape=[cgutils.intp_t(size) for size in shape],
            strides=[cgutils.intp_t(stride) for stride in strides],
            itemsize=8,
            meminfo=None,
        )
        return array._getvalue()

    return kind(*sizes), emit


# Zeros, of constant sizes, that are valid until the calling function returns.
vector = intrinsic(prefer_literal=True)(lambda _, size: _zeros(size))
matrix = intrinsic(prefer_literal=True)(lambda _, rows, columns: _zeros(rows, columns))
