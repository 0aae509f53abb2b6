"""Devices that have no float64, such as Apple's MPS, and devices that round float32 products to fewer bits."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor


@functools.cache
def float64_device(device: torch.device) -> torch.device:
    """Return `device` if it has float64, and else the CPU."""
    try:
        torch.zeros(1, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        if device.type == "cuda":  # it has, so the fault is another
            raise
        return torch.device("cpu")
    return device


def in_float64(x: Tensor) -> Tensor:
    """`x.double()`, on the CPU if its own device has no float64."""
    return x.to(float64_device(x.device)).double()


@contextmanager
def full_float32() -> Iterator[None]:
    """Within the block, products and convolutions keep all the bits of float32. The setting is the process's.

    By default, cuDNN rounds their operands to TF32, which has three decimal digits.
    """
    backends: Any = torch.backends
    settings = (backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.matmul)
    reduced = [(each, each.fp32_precision) for each in settings if each.fp32_precision in ("tf32", "bf16")]
    try:
        for setting, _ in reduced:
            setting.fp32_precision = "ieee"
        yield
    finally:
        for setting, before in reduced:
            setting.fp32_precision = before
