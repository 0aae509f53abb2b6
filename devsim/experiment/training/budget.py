"""Choose a chunk of time that fits a memory budget."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from devsim.config.field import Field
from devsim.errors import DevsimError

_FLOAT = 4
# Tensors the size of a layer that are alive at a chunk's peak: input, spikes, their gradients, and slack.
_COPIES_PER_STEP = 6
_COPIES_OF_WEIGHTS = 8  # gradients, the optimiser's moments, EWC's anchors and importances


def read_bytes(place: Field) -> int:
    match = re.fullmatch(r"([0-9]+\.?[0-9]*)\s*([kKMGT])(i?)B", place.text())
    if not match or float(match[1]) == 0:
        raise place.wrong("a size, such as '500 MB' or '2 GiB'")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** (1 + "KMGT".index(match[2].upper())))


def chunk_within(
    budget: int, steps: int, batch: int, layers: Sequence[int], states: int, weights: int
) -> int:
    """Return the longest chunk whose training step is estimated to fit in `budget` bytes."""
    chunks, step = np.arange(1, steps + 1), batch * sum(layers) * _FLOAT
    borders = (steps - 1) // chunks * states
    needed = step * (_COPIES_PER_STEP * chunks + borders) + _COPIES_OF_WEIGHTS * weights * _FLOAT
    if needed.min() > budget:
        raise DevsimError(
            f"{budget / 1e6:g} MB is too little for this network. Write at least {np.ceil(needed.min() / 1e6):.0f} MB, "
            "or a smaller batch_size."
        )
    return int(chunks[needed <= budget].max())
