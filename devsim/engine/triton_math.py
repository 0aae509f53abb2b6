"""The functions that generated Triton kernels call.

On a GPU they are libdevice's, as PyTorch's are, where Triton's own approximate. Division and the square root round
correctly, and `gpu.OPTIONS` keeps subnormal numbers. Triton's interpreter has no libdevice, so there they are NumPy's.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import triton
import triton.language as tl
from triton.language.extra import libdevice

from devsim.compiler.printer import call_name
from devsim.physics.functions import FUNCTIONS, unary_names

INTERPRETED = bool(triton.knobs.runtime.interpret)


def _function(name: str, on_arrays: Any) -> Any:
    if not INTERPRETED:
        return getattr(libdevice, name)

    def interpreted(*tensors: Any) -> Any:
        handle = tensors[0].handle
        result = on_arrays(*(tensor.handle.data for tensor in tensors))
        return tl.tensor(type(handle)(result, handle.dtype), tensors[0].type)

    return interpreted


divide, power = _function("div_rn", np.divide), _function("pow", np.power)
# Triton finds a library function only under a global name of its own.
globals().update(
    {call_name(op): _function(name, FUNCTIONS[op].numpy) for op, name in unary_names("cuda").items()}
)
