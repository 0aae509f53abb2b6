"""The frequency at which a device goes on oscillating, by runs that are as long as they need to be."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from devsim.analysis.regime import OSCILLATING, judge
from devsim.analysis.time_constants import time_constants
from devsim.physics.model import Model
from devsim.solver.drive import UNIT_DRIVE
from devsim.solver.solve import solver_of

_DURATIONS = 4.0 ** np.arange(-4, 6)  # in the longest time constant
_CYCLES, _MAX_CYCLES = 4, 40  # in the second half of a run: if they are alike, and if they never are
_MAX_STEPS = 200_000
_ALIKE = 1e-3


def steady_rates(
    model: Model, values: Mapping[str, float], drives: np.ndarray, least_swing: float, tolerance: float
) -> np.ndarray:
    """Return hertz at each constant drive (SI); 0 where the voltage does not keep swinging by `least_swing` volts."""
    rates, rows = np.zeros(len(drives)), np.arange(len(drives))
    constants = time_constants(model, values)
    for duration in _DURATIONS * constants.max() if constants.size else ():
        outcome = solver_of(model).many(
            values, UNIT_DRIVE, drives[rows], duration, tolerance, max_steps=_MAX_STEPS
        )
        found, judged = outcome.summaries, judge(model, values, outcome, duration, steady=True)
        failed = found["status"] != 0
        going = ~failed & (judged["regime"] == OSCILLATING) & (judged["amplitude"] >= least_swing)
        going &= found["cycles"] >= _CYCLES
        rates[rows] = np.where(going, judged["frequency"], 0)
        sure = going & (found["unlike"] < _ALIKE) | (found["cycles"] >= _MAX_CYCLES)
        at_rest = (judged["regime"] != OSCILLATING) & (judged["doubt"] == 0) & (duration >= constants.max())
        if not len(rows := rows[~(sure | failed | at_rest)]):
            break
    return rates
