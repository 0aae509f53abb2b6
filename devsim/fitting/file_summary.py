"""A summary of each file in a fit: how it was read, and how well the model matches or predicts it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from devsim.fitting.objectives.objective import Objective, Series
from devsim.fitting.objectives.response import Response
from devsim.fitting.verdict import Verdict


def file_summary(verdict: Verdict, held_out: bool, fitted: Sequence[Objective]) -> dict[str, Any]:
    objective, data = verdict.objective, verdict.objective.data
    series = [
        _described(judged.series)
        | {"error": judged.error, "structure": judged.structure, "noise": judged.noise}
        for judged in verdict.series
    ]
    figures = objective.figures | _while_driven(verdict, fitted)
    return {
        "name": data.name,
        "kind": objective.kind,
        "held_out": held_out,
        "verdict": "poor" if verdict.causes else "good",
        "causes": verdict.causes,
        "error": verdict.free_run.error,
        "measured": verdict.free_run.measured,
        "predicted": verdict.free_run.predicted,
        "columns": data.taken,
        "drive": data.drive.value if isinstance(data.drive.value, str | float | int) else None,
        "bench": data.bench,
        "dropped_rows": data.dropped,
        "figures": {name: float(value) for name, (value, _) in figures.items()},
        "units": {name: unit for name, (_, unit) in figures.items()},
        "series": series,
        "drawn": [_described(each) for each in verdict.free_run.series],
    }


def _described(series: Series) -> dict[str, Any]:
    along = series.along or series.x
    return {
        "name": series.name,
        "unit": series.unit,
        "x": [series.x.name, series.x.unit],
        "along": [along.name, along.unit],
        "relative": series.relative,
    }


def _while_driven(verdict: Verdict, fitted: Sequence[Objective]) -> dict[str, tuple[float, str]]:
    """Score a response where the drive is strong, as shares of the signal there.

    Between pulses any model is right. The baseline is the constant gain, such as a conductance, that suits
    the fitted files best.
    """
    if not isinstance(this := verdict.objective, Response) or not np.ptp(this.drive):
        return {}
    series = verdict.series[0].series

    def strong(each: Response) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = np.abs(each.drive) > 0.75 * np.abs(each.drive).max()
        return rows, each.drive[rows], each.signals[series.name][rows]

    others = [strong(each) for each in fitted if isinstance(each, Response) and series.name in each.signals]
    if not others:
        return {}
    gain = sum(x @ y for _, x, y in others) / sum(x @ x for _, x, _ in others)
    rows, drive, measured = strong(this)
    predictions = {"error_while_driven": series.model[rows], "error_of_a_constant_gain": gain * drive}
    return {
        name: (float(np.linalg.norm(p - measured) / np.linalg.norm(measured)), "1")
        for name, p in predictions.items()
    }
