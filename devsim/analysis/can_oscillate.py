"""Does any constant drive make a device oscillate? For the many devices of a sweep."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from devsim.analysis.drive_range import TOO_STRONG, TOO_WEAK, WITHIN, find_range
from devsim.analysis.regime import LATCHED, OSCILLATING, judge
from devsim.physics.model import SPIKE, Model
from devsim.solver.drive import UNIT_DRIVE
from devsim.solver.solve import solver_of

_NARROWEST = 1e-4  # window, as a share of the drive
_MAX_TRIALS = 48


def has_window(model: Model) -> bool:
    """Can too strong a drive be told from too weak a one?"""
    return SPIKE in model.events or "latched" in model.outputs


def can_oscillate(
    model: Model,
    values: Mapping[str, Any],
    start: np.ndarray,
    duration: float,
    stop: np.ndarray | None = None,
) -> np.ndarray:
    """Return, for each device, whether a drive of the sign of `start` makes it cycle within `duration`.

    The search goes up from silence and down from a latch, and then halves the gap between the two.
    """
    sign = np.where(start < 0, -1, 1)

    def solved(rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        these = {name: value[rows] if np.ndim(value) else value for name, value in values.items()}
        outcome = solver_of(model).many(these, UNIT_DRIVE, sign[rows] * sizes[:, 0], duration, 1e-6, stop)
        judged, failed = judge(model, these, outcome, duration, steady=True), outcome.summaries["status"] != 0
        over = failed | (judged["regime"] == LATCHED)
        if "latched" not in model.outputs:
            over |= (judged["spike_count"] > 0) & (judged["doubt"] == 0)
        cycles = ~failed & (judged["regime"] == OSCILLATING)
        return np.select([cycles, over], [WITHIN, TOO_STRONG], TOO_WEAK)[:, None]

    first = np.where(start == 0, 1e-9, np.abs(start))[:, None]
    return find_range(solved, first, _MAX_TRIALS - 1, narrowest=_NARROWEST, edges=False).found
