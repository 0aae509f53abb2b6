"""Keep a tensor of spikes as one bit each."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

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
    """Return the bits as uint8, or None unless every value is 0 or 1."""
    x = x.detach()
    if x.device.type != "cpu" or x.dtype == torch.bfloat16:
        ones = x == 1
        if not (ones | (x == 0)).all():
            return None
        octets = torch.nn.functional.pad(ones.flatten().view(torch.uint8), (0, -x.numel() % 8)).view(-1, 8)
        return (octets << _shifts(x.device)).sum(1, dtype=torch.uint8)
    values = x.numpy()
    fired = values == 1
    if np.count_nonzero(fired) != np.count_nonzero(values != 0):
        return None
    return torch.from_numpy(np.packbits(fired))


def unpack(bits: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    count = math.prod(shape)
    if bits.device.type != "cpu" or dtype == torch.bfloat16:
        return (bits[:, None] >> _shifts(bits.device) & 1).flatten()[:count].view(tuple(shape)).to(dtype)
    return torch.from_numpy(np.unpackbits(bits.numpy(), count=count)).view(tuple(shape)).to(dtype)


def _shifts(device: torch.device) -> Tensor:
    return torch.arange(7, -1, -1, dtype=torch.uint8, device=device)
