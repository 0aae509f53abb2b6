"""Few points that draw the same line as many."""

from __future__ import annotations

import numpy as np

_SLICES = 1200  # of the time axis; each is half as wide as a line
_STRIPS = 500  # across a panel, each about a pixel wide
THINNED_ABOVE = 4 * _SLICES  # points, by `outline`


def outline(time: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the [points, 2] that draw the same line: the first, last, lowest and highest of each slice of time."""
    if len(time) <= THINNED_ABOVE:
        return np.column_stack([time, values])
    starts = np.unique(np.searchsorted(time, np.linspace(time[0], time[-1], _SLICES, endpoint=False)))
    counts = np.diff(starts, append=len(time))
    kept = [starts, starts + counts - 1]
    for extreme in (np.fmin, np.fmax):
        at = np.flatnonzero(values == np.repeat(extreme.reduceat(values, starts), counts))
        kept.append(at[np.unique(np.searchsorted(starts, at, "right"), return_index=True)[1]])
    rows = np.unique(np.concatenate(kept))
    return np.column_stack([time[rows], values[rows]])


def is_geometric(values: np.ndarray) -> bool:
    if len(values) < 3 or values[0] <= 0 or values[-1] < 10 * values[0]:
        return False
    return bool(
        np.std(np.diff(np.log(values))) * values[-1] / np.log(values[-1] / values[0])
        < np.std(np.diff(values))
    )


def thinned(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the positions of the few points that draw the same curve as all do. `x` ascends; NaN is a gap.

    Each narrow strip keeps its ends, its extremes, and both sides of its first and last edge of a gap.
    """
    if len(x) <= _STRIPS:
        return np.arange(len(x))
    across = np.log(x) if is_geometric(x) else x
    bounds = np.searchsorted(across, np.linspace(across[0], across[-1], _STRIPS + 1)[1:-1])
    gap = np.isnan(y)
    kept = []
    for strip in filter(len, np.split(np.arange(len(x)), bounds)):
        kept += [strip[0], strip[-1]]
        if not gap[strip].all():
            kept += [strip[np.nanargmin(y[strip])], strip[np.nanargmax(y[strip])]]
        if len(edges := strip[:-1][np.diff(gap[strip])]):
            kept += [edges[0], edges[0] + 1, edges[-1], edges[-1] + 1]
    return np.unique(kept)
