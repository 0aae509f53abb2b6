"""Measure what autograd keeps for the backward pass."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from devsim.private_api.torch import saved_tensors_hooks, version_of


class SavedBytes(torch.autograd.graph.saved_tensors_hooks):
    """Within the block, `total` grows by the bytes of each distinct tensor that is saved."""

    def __init__(self) -> None:
        # Only the innermost hooks run, so those of checkpointing or offloading must be called from here.
        outer = saved_tensors_hooks()
        pack, unpack = outer or (_pack, _unpack)
        self._sizes = sizes = dict[tuple[int, int], int]()

        def measure(tensor: Tensor) -> Any:
            elements = math.prod(n for n, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
            sizes[tensor.data_ptr(), elements] = elements * tensor.element_size()
            return pack(tensor)

        super().__init__(measure, unpack)

    @property
    def total(self) -> int:
        return sum(self._sizes.values())


def _pack(tensor: Tensor) -> tuple[Tensor, int]:
    return tensor.detach(), version_of(tensor)


def _unpack(packed: tuple[Tensor, int]) -> Tensor:
    tensor, version = packed
    if version_of(tensor) != version:  # hooks switch autograd's own check off
        raise RuntimeError(
            "a tensor needed for gradient computation has been modified by an inplace operation"
        )
    return tensor
