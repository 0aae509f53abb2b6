"""Judge runs by their summaries: silent, oscillating or latched, and at what frequency."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from devsim.analysis.periods import periods
from devsim.physics.expression import evaluate
from devsim.physics.model import SPIKE, Model
from devsim.solver.solve import Outcome

REGIMES = ("silent", "oscillating", "latched", "invalid", "failed")
SILENT, OSCILLATING, LATCHED, INVALID, FAILED = range(5)
FIGURES = ("frequency", "amplitude", "energy_per_spike", "period", "spikes_per_period", "interval_scatter")
DOUBTS = (
    "",
    "Only one whole cycle was measured. Write a longer duration.",
    "The oscillation was still changing in the second half of the run. Write a longer duration.",
    "The ripples are dying away, so they do not count as an oscillation. Write a longer duration.",
    "The device had not settled, so it is too early to tell its regime. Write a longer duration.",
    "The cycles do not repeat: they are irregular, or a period is too long for the run. Try a longer duration.",
    "No spike fires, so the cycles of the voltage are counted. Check the 'spike' event, if it should.",
)


@np.errstate(all="ignore")
def judge(
    model: Model, values: Mapping[str, Any], outcome: Outcome, duration: float, steady: bool
) -> dict[str, np.ndarray]:
    """Return an array for each figure, in SI. `regime` and `doubt` are positions in REGIMES and DOUBTS.

    `steady` says that the drive ends as a constant; only then can a device be expected to settle.
    """
    found, figures = outcome.summaries, periods(outcome)
    steady = steady and not model.is_clocked
    cycles, span = found["cycles"], found["end"] - found["begin"]
    going = (cycles >= 1) & (span > 0) & (duration - found["end"] <= 2 * found["longest_period"])
    shrinking = steady & (cycles >= 2) & (found["shrinking"] == 1)
    kept = found["last_swing"] / found["first_swing"]
    dying = going & shrinking & (kept < 0.9)
    oscillating = going & ~dying
    changing = (abs(figures["change"]) > 0.02) | (shrinking & (kept < 0.99))
    irregular = figures["interval_scatter"] >= 0
    doubts = [
        oscillating & (cycles < 2),
        oscillating & steady & changing & ~irregular,
        dying,
        ~going & steady & (found["unsettled"] == 1),
        oscillating & steady & irregular,
        oscillating & (found["spikeless"] == 1) & (SPIKE in model.events),
    ]
    latched = "latched" in model.outputs and evaluate(
        model.inline(model.outputs["latched"]), {**values, **outcome.last}
    )
    figures["period"] = figures["spikes_per_period"] / figures["frequency"]
    figures["energy_per_spike"] += 0 if "power" in model.outputs else np.nan
    return {
        "regime": np.where(oscillating, OSCILLATING, np.where(latched, LATCHED, SILENT)).astype(np.int8),
        **{name: np.where(oscillating, figures[name], 0) for name in FIGURES[:2]},
        **{name: np.where(oscillating, figures[name], np.nan) for name in FIGURES[2:]},
        "spike_count": found["spikes"].copy(),
        "doubt": np.select(doubts, range(1, len(DOUBTS)), 0).astype(np.int8),
    }
