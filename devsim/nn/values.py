"""Read the physical values that a caller gives a layer: one for all neurons, or one for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from devsim.config.field import Field
from devsim.config.units import parse_quantity
from devsim.errors import DevsimError, check_count, quote
from devsim.physics.model import Parameter

Shape = tuple[int, ...]


def read_shape(shape: int | Sequence[int] | None) -> Shape | None:
    if shape is None:
        return None
    sizes = shape if isinstance(shape, Sequence) and not isinstance(shape, str) else [shape]
    return tuple(check_count("Neurons(shape)", size) for size in sizes)


def chosen_seed(where: str, seed: int | None) -> Tensor:
    """Without one, take it from PyTorch's generator, as weights are."""
    if seed is None:
        return torch.randint(2**31, (), device="cpu")
    return torch.tensor(Field.of(seed, where, "seed").integer(least=0, most=2**63 - 1), device="cpu")


def fits(shape: Sequence[int], target: Sequence[int]) -> bool:
    """Does `shape` broadcast against the end of `target` without enlarging it?"""
    extra = len(target) - len(shape)
    return extra >= 0 and all(size == 1 or size == target[extra + i] for i, size in enumerate(shape))


def read_value(name: str, given: Any, parameter: Parameter, shape: Shape | None) -> Tensor:
    """Return a checked float64 tensor in SI from a number, text with a unit, or an array of either."""
    with Field(None, "Neurons", f"parameters[{name!r}]").blame():
        if isinstance(given, Tensor):
            if given.requires_grad:
                raise DevsimError(f"got a tensor that requires grad. Detach it, and pass learn=[{name!r}].")
            given = given.cpu().double().numpy()
        if isinstance(given, np.ndarray) and given.dtype.kind in "fiu":
            values = given.astype(np.float64)
        else:
            items = np.array(given, dtype=object)
            items_read = [parse_quantity(Field.of(item, "").plain(), parameter.unit) for item in items.flat]
            values = np.reshape(items_read, items.shape)
        if values.size == 0 or (shape is not None and not fits(values.shape, shape)):
            raise DevsimError(
                f"got values of shape {quote(list(values.shape))} for neurons of shape {list(shape or ())}. "
                "Give one value, or one for each neuron."
            )
        parameter.check(values)
    return torch.tensor(values, dtype=torch.float64, device="cpu")
