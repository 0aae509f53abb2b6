"""Judge runs by their summaries: silent, oscillating or latched, and at what frequency."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from devsim.physics.expression import evaluate
from devsim.physics.model import Model
from devsim.solver.solve import Outcome

REGIMES = ("silent", "oscillating", "latched", "invalid", "failed")
SILENT, OSCILLATING, LATCHED, INVALID, FAILED = range(5)
DOUBTS = (
    "",
    "Only one whole cycle was measured. Write a longer duration.",
    "The oscillation was still changing in the second half of the run. Write a longer duration.",
    "The ripples are dying away, so they do not count as an oscillation. Write a longer duration.",
    "The device had not settled, so it is too early to tell its regime. Write a longer duration.",
)


@np.errstate(all="ignore")
def judge(
    model: Model, values: Mapping[str, Any], outcome: Outcome, duration: float, steady: bool
) -> dict[str, np.ndarray]:
    """Return an array for each figure, in SI. `regime` and `doubt` are positions in REGIMES and DOUBTS.

    `steady` says that the drive ends as a constant; only then can a device be expected to settle.
    """
    found = outcome.summaries
    cycles, span = found["cycles"], found["end"] - found["begin"]
    going = (cycles >= 1) & (span > 0) & (duration - found["end"] <= 2 * found["longest_period"])
    shrinking = steady & (cycles >= 2) & (found["shrinking"] == 1)
    kept = found["last_swing"] / found["first_swing"]
    dying = going & shrinking & (kept < 0.9)
    oscillating = going & ~dying
    changing = (abs(found["last_period"] / found["first_period"] - 1) > 0.02) | (shrinking & (kept < 0.99))
    doubts = [
        oscillating & (cycles < 2),
        oscillating & steady & changing,
        dying,
        ~going & steady & (found["unsettled"] == 1),
    ]
    latched = "latched" in model.outputs and evaluate(
        model.inline(model.outputs["latched"]), {**values, **outcome.last}
    )
    return {
        "regime": np.where(oscillating, OSCILLATING, np.where(latched, LATCHED, SILENT)).astype(np.int8),
        "frequency": np.where(oscillating, cycles / span, 0),
        "amplitude": np.where(oscillating, found["total_swing"] / cycles, 0),
        "energy_per_spike": np.where(
            oscillating & ("power" in model.outputs), found["energy"] / cycles, np.nan
        ),
        "spike_count": found["spikes"].copy(),
        "doubt": np.select(doubts, range(1, len(DOUBTS)), 0).astype(np.int8),
    }
