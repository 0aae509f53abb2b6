"""One profile for a whole wafer: its mean device, with the spread between devices and between cycles."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from devsim import __version__
from devsim.compiler.roots import explicit
from devsim.compiler.step import threshold_in_rates
from devsim.fitting.wafer.variance import Spread
from devsim.physics.covariance import Covariance
from devsim.physics.expression import evaluate
from devsim.physics.model import SPIKE, Model
from devsim.physics.profile import Profile, load_profile

_LEAST_SHARE = 1e-4


def wafer_profile(
    start: Profile,
    fitted: pd.DataFrame,
    spreads: dict[str, Spread],
    threshold: Spread | None,
    correlations: pd.DataFrame,
    about: dict[str, Any],
) -> tuple[Profile, list[str]]:
    """Return it with warnings. `fitted` has the files' free parameters, and `spreads` the determined ones."""
    model, warnings = start.model, []
    values = {**start.parameters, **fitted.median().to_dict(), **{n: s.mean for n, s in spreads.items()}}
    if model.first_broken(values) >= 0:
        ranks = (fitted.rank(pct=True) - 0.5).abs().sum(axis=1)
        options = (
            {**start.parameters, **fitted.loc[k].dropna().to_dict()} for k in ranks.sort_values().index
        )
        values = next((each for each in options if model.first_broken(each) < 0), dict(start.parameters))
        warnings.append(
            "The mean values break the model's requirements, so the profile has the most central file's."
        )
    shares = {
        name: s.devices / abs(values[name]) for name, s in spreads.items() if s.devices and values[name]
    }
    if wide := [name for name, share in shares.items() if share > 1]:
        warnings.append(f"The spread of {', '.join(wide)} is over 100 %, and the profile holds it at that.")
    shares = {name: float(f"{min(share, 1):.3g}") for name, share in shares.items() if share > _LEAST_SHARE}
    origins = start.provenance["parameters"] | {
        n: "fitted" if n in spreads else "undetermined" for n in fitted
    }
    provenance = about | {"devsim": __version__, "parameters": origins}
    if cycles := {
        n: float(f"{s.cycles / abs(s.mean):.3g}") for n, s in spreads.items() if s.cycles and s.mean
    }:
        provenance["cycle_spread"] = cycles
    noise = _threshold_noise(model, values, spreads, threshold)
    if threshold and threshold.cycles and not noise:
        warnings.append(
            "No parameter of the model is its threshold, so the profile has no threshold_noise. "
            "The spread between cycles is only recorded, in its provenance."
        )
    profile = replace(
        start,
        name=f"{start.name}_fit",
        source=f"The mean of {len(fitted):,} fits, each to one file.",
        parameters=values,
        spread={name: share for name, share in start.spread.items() if name not in fitted} | shares,
        threshold_noise=noise or start.threshold_noise,
        correlations={
            (a, b): round(float(correlations[a][b]), 5) for a, b in itertools.combinations(shares, 2)
        },
        covariance=_covariance(spreads, correlations, held=tuple(n for n in fitted if n not in spreads)),
        provenance=provenance,
    )
    return load_profile(profile.to_dict()), warnings


def _threshold_noise(
    model: Model, values: dict[str, float], spreads: dict[str, Spread], threshold: Spread | None
) -> float | None:
    """The threshold's own scatter if a voltage fires the model; else that of the parameters in its condition."""
    acts = SPIKE in model.events and (model.events[SPIKE].actions or threshold_in_rates(model))
    if not acts:
        return None
    if model.spike_unit == "V" and threshold and threshold.cycles:
        share = threshold.cycles / abs(threshold.mean)
    else:
        margin = explicit(device := model.device or model).at_rest(device.spike_margin())
        moved = [evaluate(margin, values | {n: values[n] + (s.cycles or 0)}) for n, s in spreads.items()]
        with np.errstate(all="ignore"):
            share = math.hypot(*(np.divide(moved, evaluate(margin, values)) - 1))
    return float(f"{min(share, 1):.3g}") if share > _LEAST_SHARE else None


def _covariance(spreads: dict[str, Spread], correlations: pd.DataFrame, held: tuple[str, ...]) -> Covariance:
    """How well the mean device is known."""
    names = [name for name, spread in spreads.items() if spread.mean_error > 0]
    errors = np.array([spreads[name].mean_error for name in names])
    return Covariance.of(
        names, correlations.loc[names, names].to_numpy() * errors * errors[:, None], held=held
    )
