"""The functions that generated Triton kernels call.

On a GPU they are libdevice's, which round correctly where Triton's own approximate. Triton's
interpreter has no libdevice, so there they are NumPy's.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import triton
import triton.language as tl
from triton.language.extra import libdevice

INTERPRETED = bool(triton.knobs.runtime.interpret)


def _function(name: str, on_arrays: Callable[..., np.ndarray]) -> Any:
    if not INTERPRETED:
        return getattr(libdevice, name)

    def interpreted(*tensors: Any) -> Any:
        handle = tensors[0].handle
        result = on_arrays(*(tensor.handle.data for tensor in tensors))
        return tl.tensor(type(handle)(result, handle.dtype), tensors[0].type)

    return interpreted


exp, log, tanh, sin, cos = (
    _function(name, getattr(np, name)) for name in ("exp", "log", "tanh", "sin", "cos")
)
atan, atanh = _function("atan", np.arctan), _function("atanh", np.arctanh)
nearest = _function("rint", np.rint)
sqrt, divide, power = (
    _function("sqrt_rn", np.sqrt),
    _function("div_rn", np.divide),
    _function("pow", np.power),
)
