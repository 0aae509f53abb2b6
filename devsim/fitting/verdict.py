"""Judge a fit by what its residuals have in common with their neighbours: noise has nothing."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from devsim.config.units import format_quantity
from devsim.fitting.features.signal import persistence
from devsim.fitting.objectives.objective import Feature, FreeRun, Objective, Series, Values
from devsim.fitting.search import compare

_NEGLIGIBLE = 0.005  # of the signal: a misfit that no instrument's calibration would survive
_FEW = 30


@dataclass(frozen=True)
class Judged:
    """Sizes are root mean squares, as shares of the signal's range."""

    series: Series
    error: float
    structure: float
    noise: float


@dataclass(frozen=True)
class Verdict:
    objective: Objective
    series: list[Judged]
    features: list[Feature]
    causes: list[str]  # none for a good fit
    free_run: FreeRun


def judge(objective: Objective, values: Values) -> Verdict:
    series, features = compare(objective, values)
    free_run = objective.free_run({**values, **objective.data.bench})
    causes, judged = [*objective.causes, *free_run.causes], []
    for found in series:
        result, cause = _judge_series(found)
        judged.append(result)
        causes += [f"{cause} {objective.misfit_advice(found)}".strip()] if cause else []
    for mark in features:
        said = free_run.causes and mark.name in ("period", "frequency", "amplitude")
        if not said and not abs(mark.model - mark.measured) <= 4 * mark.sigma + _NEGLIGIBLE * abs(
            mark.measured
        ):
            model, measured = (format_quantity(value, mark.unit) for value in (mark.model, mark.measured))
            causes.append(f"The model's {mark.name} is {model}, against {measured} measured.")
    if objective.figures.get("threshold_jitter", (0, ""))[0] > 0.12:
        causes.append("The swings differ too much from one another for a steady oscillation.")
    return Verdict(objective, judged, features, causes, free_run)


def _judge_series(series: Series) -> tuple[Judged, str]:
    order = np.argsort((series.along or series.x).values[series.counted], kind="stable")
    errors, measured = series.errors()[series.counted][order] / series.span, series.measured[series.counted]
    if not np.isfinite(errors).all():
        return Judged(series, 1.0, 1.0, 0.0), f"The model gives no such {series.name} at all."
    errors = np.clip(errors, -series.knee, series.knee)  # one reading at a jump must not drown the rest
    # A sweep's way back lies on top of its way out, so their neighbours in time count too.
    orders = [errors, errors[np.argsort(order)]] if series.x.name == "voltage" else [errors]
    error, shared = (
        float(np.sqrt(np.mean(errors**2))),
        max(0.0, *(persistence(e, series.memory) for e in orders)),
    )
    judged = Judged(series, error, error * np.sqrt(shared), error * np.sqrt(1 - shared))
    # By chance, n independent residuals share about 1 / sqrt(n); a fifth is structure of half the noise.
    significant = shared > np.clip(3 / np.sqrt(len(errors) / series.memory), 0.2, 0.7)
    if significant and judged.structure > _NEGLIGIBLE:
        return judged, (
            f"The {series.name} departs from the model systematically, by {judged.structure:.1%}"
            f"{'' if series.robust else ' of its range'} against noise of {judged.noise:.1%}."
        )
    variation = np.std(np.log(np.abs(measured)) if series.relative else measured) / series.span
    if not series.may_be_noise and error > 0.6 * variation:
        return judged, f"The model accounts for little of how the {series.name} varies."
    if not series.may_be_noise and len(errors) < _FEW and error > 0.08:
        return judged, f"The model misses the {series.name} by {error:.0%} of its range."
    return judged, ""
