"""Search for a constant drive at which a device oscillates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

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
    sign, size = np.where(start < 0, -1, 1), np.where(start == 0, 1e-9, np.abs(start))
    weak, strong = np.zeros(len(start)), np.full(len(start), np.inf)
    found, left = np.zeros(len(start), bool), np.arange(len(start))
    for _ in range(_MAX_TRIALS):
        if not len(left):
            break
        these = {name: value[left] if np.ndim(value) else value for name, value in values.items()}
        outcome = solver_of(model).many(these, UNIT_DRIVE, (sign * size)[left], duration, 1e-6, stop)
        judged = judge(model, these, outcome, duration, steady=True)
        finished = outcome.summaries["status"] == 0
        found[left] = finished & (judged["regime"] == OSCILLATING)
        over = ~finished | (judged["regime"] == LATCHED)
        if "latched" not in model.outputs:
            over |= (judged["spike_count"] > 0) & (judged["doubt"] == 0)
        strong[left[over]], weak[left[~over]] = size[left[over]], size[left[~over]]
        size = np.where(np.isinf(strong), 2 * size, (weak + strong) / 2)
        left = left[~found[left] & (strong[left] > weak[left] * (1 + _NARROWEST))]
    return found
