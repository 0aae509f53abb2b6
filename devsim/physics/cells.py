"""Rows, rings and grids of like cells: where each cell is, and which are neighbours."""

from __future__ import annotations

import itertools
from collections.abc import Sequence


def places(shape: Sequence[int]) -> list[str]:
    """Return what is added to each cell's names, row by row: "_1", or "_1_1"."""
    return ["".join(f"_{i + 1}" for i in place) for place in itertools.product(*map(range, shape))]


def neighbours(shape: Sequence[int], ring: bool) -> list[tuple[str, str, str]]:
    """Return what is added to each link's name, and its two cells."""
    named = dict(zip(itertools.product(*map(range, shape)), places(shape), strict=True))
    found = []
    for place, name in named.items():
        for axis, way in enumerate(("_down", "_right") if len(shape) == 2 else ("",)):
            # Two cells are neighbours only once, even in a ring.
            if place[axis] + 1 < shape[axis] or (ring and shape[axis] > 2):
                other = (*place[:axis], (place[axis] + 1) % shape[axis], *place[axis + 1 :])
                found.append((name + way, name, named[other]))
    return found
