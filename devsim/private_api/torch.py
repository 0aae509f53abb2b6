"""The private parts of torch.

Functions are bound, not wrapped: they cost no extra call, and torch.compile knows them as torch's own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_map_only, tree_unflatten

__all__ = [
    "backward_hooks",
    "backward_keeps_graph",
    "convolve",
    "dispatch_mode_count",
    "forward_hooks",
    "has_other_hooks",
    "in_backward",
    "in_func_transform",
    "is_legacy_batched",
    "is_replica",
    "is_tracing",
    "own_buffers",
    "parameter_places",
    "saved_tensors_hooks",
    "tree_flatten",
    "tree_leaves",
    "tree_map",
    "tree_map_only",
    "tree_unflatten",
    "version_of",
]

in_func_transform = torch._C._are_functorch_transforms_active  # such as torch.func.vmap or grad
is_legacy_batched = torch._C._functorch.is_legacy_batchedtensor  # by autograd's is_grads_batched
is_tracing = torch._C._is_tracing
dispatch_mode_count = torch._C._len_torch_dispatch_stack
backward_keeps_graph = torch._C._autograd._get_current_graph_task_keep_graph


def in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def saved_tensors_hooks() -> tuple[Callable[[Tensor], Any], Callable[[Any], Tensor]] | None:
    """Return the innermost (pack, unpack) pair that is in force."""
    return torch._C._autograd._top_saved_tensors_default_hooks(False)


def version_of(tensor: Tensor) -> int:
    """Return a count that grows with each change in place."""
    return tensor._version


def backward_hooks(tensor: Tensor) -> dict[Any, Any] | None:
    return tensor._backward_hooks


def forward_hooks(module: nn.Module) -> list[Callable[..., Any]]:
    return list(module._forward_hooks.values())


def has_other_hooks(module: nn.Module) -> bool:
    """Would a call of the module run any hook but its own forward hooks?"""
    shared = torch.nn.modules.module
    return bool(
        module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or shared._global_forward_hooks
        or shared._global_forward_pre_hooks
        or shared._global_backward_hooks
        or shared._global_backward_pre_hooks
    )


def is_replica(module: nn.Module) -> bool:
    """Is this a copy that DataParallel made?"""
    return getattr(module, "_is_replica", False)


def own_buffers(module: nn.Module) -> dict[str, Any]:
    """Return the dictionary in which the module keeps its buffers, so that a change to it changes the module."""
    return module._buffers


def parameter_places(module: nn.Module) -> list[tuple[dict[str, Any], str]]:
    """Return (dictionary, key) for each of its own parameters. A DataParallel replica keeps them as attributes."""
    places: list[tuple[dict[str, Any], str]] = [(module._parameters, name) for name in module._parameters]
    return places + [(vars(module), name) for name in vars(module).get("_former_parameters", ())]


def convolve(layer: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Apply a convolution layer's stride, padding and groups with other weights."""
    return layer._conv_forward(x, weight, bias)
