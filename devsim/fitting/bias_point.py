"""The bias that a fit to I-V loops proposes: one at which the model oscillates, and that the measured curve allows."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.signal import find_peaks

from devsim.analysis.bias_point import BiasSearch, NoBias, NoThreshold, Reach
from devsim.fitting.objectives.objective import Series, Values
from devsim.fitting.verdict import Verdict
from devsim.physics.profile import Profile

_JUMP, _SMALL_JUMP = np.log(1.5), 0.1  # of ln(conductance) in one step: any; one that stands out
_STANDS_OUT = 8  # times the changes around it
_AROUND = 4  # steps, on each side
_TURN = 0.02  # of the largest voltage; less is noise
_PAST_THE_DATA = Reach(volts=1.5, amperes=100.0)  # times what was measured


@dataclass(frozen=True)
class Proposal:
    bias: dict[str, float] | None = None  # the bench's parts, drive, drive_min, drive_max and frequency
    replaced: dict[str, float] = field(default_factory=dict)  # inherited parts, on which it cannot oscillate
    warnings: list[str] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)


def propose_bias(
    profile: Profile, values: Values, origins: Mapping[str, str], verdicts: Sequence[Verdict]
) -> Proposal:
    """Return an empty one unless loops were fitted, and by a model that is meant to switch and release."""
    loops = [series for each in verdicts if each.objective.kind == "iv" for series in each.free_run.series]
    curves = [curve for series in loops if (curve := _curve(series)) is not None]
    if not curves or profile.model.circuit:
        return Proposal()
    volts, amperes = np.nanmax(np.concatenate(curves), 0)
    reach = Reach(_PAST_THE_DATA.volts * volts, _PAST_THE_DATA.amperes * amperes)
    branches = [branch for curve in curves for branch in stable_branches(curve)]
    search = BiasSearch(replace(profile, parameters=dict(values)), reach, branches)
    inherited = [
        name
        for name in (search.load, search.capacitor)
        if origins.get(name) == "inherited" and name not in search.added
    ]
    try:
        found = search.find(inherited)
    except NoThreshold:
        return Proposal()
    except NoBias as reason:
        why = str(reason)
        # A time constant does not move the settled curve.
        specs = profile.model.parameters
        if unsure := [
            n for n, origin in origins.items() if origin == "undetermined" and specs[n].unit != "s"
        ]:
            why += f". Other values of {', '.join(unsure)}, which the data leaves open, might change that"
        return Proposal(warnings=[f"No bias is proposed: {why}."], provenance={"no_bias": why})
    changed = {
        name: found.bench[name] for name in inherited if found.bench.get(name, values[name]) != values[name]
    }
    bias = found.bench | {name: figure for name, figure in vars(found).items() if name != "bench"}
    replaced = changed if changed and not search.works_as_given() else {}
    return Proposal(bias, replaced, provenance={"proposed_bench": found.bench})


def _curve(series: Series) -> np.ndarray | None:
    """Return the sizes of the measured [points, (volts, amperes)]; NaN where they do not count."""
    columns = {series.x.unit: series.x.values, series.unit: series.measured}
    if columns.keys() != {"V", "A"} or not series.counted.any():
        return None
    return np.where(series.counted[:, None], abs(np.column_stack([columns["V"], columns["A"]])), np.nan)


def stable_branches(curve: np.ndarray) -> list[np.ndarray]:
    """Cut [points, (volts, amperes)] at its jumps and gaps, and drop the stretches of negative resistance."""
    usable = (curve > 0).all(1)
    curve, gaps = curve[usable], np.diff(np.flatnonzero(usable)) > 1
    if len(curve) < 2:
        return []
    voltage, current = curve.T
    change = abs(np.diff(np.log(current / voltage)))
    around = np.lib.stride_tricks.sliding_window_view(np.pad(change, _AROUND, "edge"), 2 * _AROUND + 1)
    usual = np.maximum(np.median(around, axis=1), np.median(change))
    cut = gaps | (change > _JUMP) | (change > np.maximum(_SMALL_JUMP, _STANDS_OUT * usual))
    turns = [find_peaks(sign * voltage, prominence=_TURN * voltage.max())[0] for sign in (1, -1)]
    branches = []
    for first, last in itertools.pairwise([0, *np.sort(np.concatenate(turns)), len(curve) - 1]):
        for piece in np.split(curve[first : last + 1], np.flatnonzero(cut[first:last]) + 1):
            if len(piece) > 1 and np.prod(piece[-1] - piece[0]) >= 0:
                branches.append(piece)
    return branches
