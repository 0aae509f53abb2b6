"""Large CPU outputs, from memory that is already mapped.

malloc hands large blocks back to the system, and faulting them in again costs more than the kernel
that fills them. So the newest few are kept for reuse; others come from NumPy, which asks for huge pages.
"""

from __future__ import annotations

import math
import weakref
from collections import deque

import numpy as np
import torch
from torch import Tensor

IDLE_LIMIT = 48 * 1024 * 1024  # bytes
_SMALLEST = 1024 * 1024
_ALIGNMENT = 64

# A finaliser may run at any moment, on any thread, so there is no lock: only a deque's atomic steps.
_idle: deque[np.ndarray] = deque()


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """`torch.empty` on the CPU, for float32 and float64."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST:
        return torch.empty(shape, dtype=dtype, device="cpu")
    block = _take(size + _ALIGNMENT)
    view = np.ndarray(shape, f"f{dtype.itemsize}", block, -block.ctypes.data % _ALIGNMENT)
    weakref.finalize(view, _give_back, block).atexit = False
    return torch.from_numpy(view)


def _take(size: int) -> np.ndarray:
    for _ in range(len(_idle)):
        try:
            block = _idle.pop()
        except IndexError:
            break
        if block.size == size:
            return block
        _idle.appendleft(block)
    return np.empty(size, np.uint8)


def _give_back(block: np.ndarray) -> None:
    if block.size > IDLE_LIMIT:
        return
    _idle.append(block)
    try:
        while sum(each.size for each in _idle.copy()) > IDLE_LIMIT:
            _idle.popleft()
    except IndexError:
        pass
