"""Each device of a circuit: its frequency, whether it is locked to the first, and at what phase."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from devsim.analysis.periods import alike_within, repeat_length
from devsim.analysis.regime import LATCHED, OSCILLATING, SILENT
from devsim.physics.expression import FALSE, evaluate
from devsim.physics.model import Model
from devsim.solver.solve import Outcome

MEMBER = np.dtype(
    [("regime", np.int8), ("frequency", np.float64), ("spike_count", np.int64), ("phase", np.float64)]
)
_STEADY_PHASE = 0.01  # cycles, over the last quarter of the run
_LONGEST_PATTERN = 4  # cycles after which a locked phase comes back


def firing_members(model: Model) -> list[str]:
    return [name for name, member in model.members.items() if member.spike]


def judge_members(
    model: Model, values: Mapping[str, Any], outcome: Outcome, duration: float, steady_from: float
) -> np.ndarray:
    """Return a MEMBER for each run and each of `firing_members`. The phase is NaN unless it is locked."""
    members, runs = [model.members[name] for name in firing_members(model)], len(outcome.summaries)
    found = np.zeros((runs, len(members)), MEMBER)
    found["phase"] = np.nan
    for column, member in enumerate(members):
        latched = evaluate(model.inline(member.latched or FALSE), {**values, **outcome.last})
        found["regime"][:, column] = np.where(latched, LATCHED, SILENT)
    for run in range(runs if members and outcome.firings else 0):
        assert outcome.firings
        trains, row = [], found[run]
        for column, member in enumerate(members):
            row["spike_count"][column], times = outcome.firings.latest(run, member.spike)
            trains.append(late := _whole_cycles(times, duration, steady_from))
            if len(late):
                row["regime"][column] = OSCILLATING
                row["frequency"][column] = _frequency(late, alike_within(outcome.tolerance))
        row["phase"][1:] = [_phase(trains[0], other, duration, steady_from) for other in trains[1:]]
        row["phase"][0] = 0.0 if np.isfinite(row["phase"]).any() else np.nan
    return found


def _whole_cycles(times: np.ndarray, duration: float, steady_from: float) -> np.ndarray:
    """Return the spikes of the second half, or else the last two; none unless they go on to the end."""
    late = times[times >= (steady_from + duration) / 2]
    late = late if len(late) >= 2 else times[times >= steady_from][-2:]
    going = len(late) >= 2 and late[-1] > late[0] and duration - late[-1] <= 2 * np.diff(late).max()
    return late if going else late[:0]


def _frequency(times: np.ndarray, alike: float) -> float:
    intervals = np.diff(times)
    length = repeat_length(intervals[:, None], alike) if len(intervals) >= 4 else 1
    return float(1 / intervals[len(intervals) % max(length, 1) :].mean())


def _phase(first: np.ndarray, other: np.ndarray, duration: float, steady_from: float) -> float:
    """They are locked if they fire one for one, and the lag between them has come to rest."""
    last_quarter = int(np.count_nonzero(first >= (steady_from + 3 * duration) / 4))
    count = min(max(last_quarter, 4), len(first), len(other))
    if count < 4:
        return np.nan
    lags = (other[-count:] - first[-count:]) / np.diff(first[-count:]).mean()
    patterns = range(1, min(_LONGEST_PATTERN, (count - 1) // 3) + 1)
    if not any(np.ptp(lags[::-length]) <= _STEADY_PHASE for length in patterns):
        return np.nan
    cycle = np.searchsorted(first, latest := other[other < first[-1]][-1], "right") - 1
    return float((latest - first[cycle]) / (first[cycle + 1] - first[cycle]))
