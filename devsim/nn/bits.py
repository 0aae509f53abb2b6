"""Keep a tensor of spikes as one bit each."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from devsim.engine import sparse
from devsim.engine.operators import untraced, working_dtype
from devsim.private_api.torch import in_func_transform


def can_pack(x: Tensor) -> bool:
    """Is this plain eager mode, where the values may be looked at?"""
    return not (
        torch.compiler.is_compiling()
        or in_func_transform()
        or x.is_meta
        or (x.is_cuda and torch.cuda.is_current_stream_capturing())
    )


def pack(x: Tensor) -> Tensor | None:
    """Return the bits as uint8, the lowest first, or None unless every value is 0 or 1."""
    x = x.detach()
    if x.is_cpu and untraced(x) and not x.is_complex():
        spikes = sparse.pack(x.to(working_dtype(x.dtype)).contiguous())
        return None if spikes is None else spikes.bits
    ones = x == 1
    if not (ones | (x == 0)).all():
        return None
    octets = torch.nn.functional.pad(ones.flatten().view(torch.uint8), (0, -x.numel() % 8)).view(-1, 8)
    return (octets << _shifts(x.device)).sum(1, dtype=torch.uint8)


def unpack(bits: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    if bits.is_cpu and untraced(bits):
        return sparse.unpack(bits, shape, working_dtype(dtype)).to(dtype)
    return (
        (bits[:, None] >> _shifts(bits.device) & 1).flatten()[: math.prod(shape)].view(tuple(shape)).to(dtype)
    )


def _shifts(device: torch.device) -> Tensor:
    return torch.arange(8, dtype=torch.uint8, device=device)
