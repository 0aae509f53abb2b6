"""Find the pattern in a run's cycles: alike, repeating after several as a burst does, or irregular."""

from __future__ import annotations

import numpy as np

from devsim.solver.solve import Outcome
from devsim.solver.summary import KEPT_CYCLES

_ALIKE = 1e-3  # cycles that differ by less count as the same
_FEWEST = 4  # cycles, for telling irregular from still changing


def periods(outcome: Outcome) -> dict[str, np.ndarray]:
    """Return, for each run, means over its whole periods in SI, and what its pattern is.

    `spikes_per_period` is NaN where there is no period; `interval_scatter`, the intervals' standard deviation over
    their mean, is NaN where there is one. `change` is the last period's length over the first one's, less 1.
    """
    found = outcome.summaries
    cycles, span = found["cycles"], found["end"] - found["begin"]
    figures = {
        "frequency": cycles / span,
        "amplitude": found["total_swing"] / cycles,
        "energy_per_spike": found["energy"] / cycles,
        "spikes_per_period": np.full(len(found), np.nan if outcome.cycles is None else 1.0),
        "interval_scatter": np.full(len(found), np.nan),
        "change": found["last_period"] / found["first_period"] - 1,
    }
    if outcome.cycles is None:
        return figures
    alike = alike_within(outcome.tolerance)
    for run in np.flatnonzero((found["unlike"] > alike) & (cycles >= _FEWEST)):
        kept = outcome.cycles[np.arange(max(cycles[run] - KEPT_CYCLES, 0), cycles[run]) % KEPT_CYCLES, run]
        length = repeat_length(np.column_stack([kept[:, 0], kept[:, 2] - kept[:, 1]]), alike)
        if length > 1:
            for name, value in _over_whole_periods(kept, length).items():
                figures[name][run] = value
        elif not length and not _is_a_trend(kept[:, 0], alike):
            mean = span[run] / cycles[run]
            variance = found["squares"][run] / cycles[run] - (mean - found["first_period"][run]) ** 2
            figures["spikes_per_period"][run] = np.nan
            figures["interval_scatter"][run] = (
                np.sqrt(max(variance, 0) * cycles[run] / (cycles[run] - 1)) / mean
            )
    return figures


def alike_within(tolerance: float) -> float:
    return max(_ALIKE, 30 * tolerance)


def repeat_length(marks: np.ndarray, alike: float) -> int:
    """Return the fewest cycles after which the later half of their `marks` [cycles, kinds] repeats, or 0."""
    allowed, half = alike * np.abs(marks), len(marks) // 2
    last_matches = (np.abs(marks[-2 : -2 - half : -1] - marks[-1]) <= allowed[-1]).all(1)
    for length in np.flatnonzero(last_matches) + 1:
        if (np.abs(marks[-half:] - marks[-half - length : -length]) <= allowed[-half:]).all():
            return int(length)
    return 0


def _is_a_trend(intervals: np.ndarray, alike: float) -> bool:
    changes = np.diff(intervals) / intervals[1:]
    return bool(changes.min() >= -alike or changes.max() <= alike)


def _over_whole_periods(cycles: np.ndarray, length: int) -> dict[str, float]:
    intervals, lowest, highest, energy = (
        cycles[len(cycles) % length :].reshape(-1, length, 4).transpose(2, 0, 1)
    )
    return {
        "frequency": 1 / intervals.mean(),
        "amplitude": (highest.max(1) - lowest.min(1)).mean(),
        "energy_per_spike": energy.mean(),
        "spikes_per_period": length,
        "change": intervals[-1].sum() / intervals[0].sum() - 1,
    }
