"""A profile beside measurements, which are read, run and scored just as a fit's are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from devsim.config.field import Field
from devsim.display.explorer.curves import Curve, Outcome
from devsim.errors import warn_once
from devsim.fitting.objectives.objective import FreeRun, Objective, Series
from devsim.fitting.problem import PER_FILE, read_measurements
from devsim.physics.model import Parameter
from devsim.physics.profile import Profile
from devsim.report.fit_words import beside_measured, error_text

OPTIONS = ("parameters", *PER_FILE)
_CYCLES_SHOWN = 6


class Measured:
    def __init__(self, profile: Profile, settings: Field, named: Sequence[str]) -> None:
        """`named` are the parameters that were asked for: those of the bench are put in."""
        read = read_measurements(profile, settings, named)
        self.objectives = read.objectives
        self.profile = read.profile.replace(**read.counted) if read.counted else read.profile
        self.shaping = read.bearing | set(read.counted)
        self.usual = [name for name in self.profile.parameters if name in read.bearing - set(read.counted)]
        self.drive: dict[str, tuple[Parameter, float]] = {}  # it is part of what was measured
        for each in self.objectives:
            for warning in each.data.warnings:
                warn_once(f"{each.data.name}: {warning}")

    def run(self, values: Mapping[str, float]) -> Outcome:
        runs = [(each, each.free_run({**values, **each.data.bench})) for each in self.objectives]
        names = [each.data.name for each in self.objectives]
        labels = [name + f" ({k + 1})" * (names.count(name) > 1) for k, name in enumerate(names)]
        curves, summary, failures = [], [], []
        for (each, run), label in zip(runs, labels, strict=True):
            curves += [curve for series in run.series for curve in _curves(each, series, label)]
            summary.append(f"{label}: {_summary(each, run)}")
            if any(np.isnan(series.model).all() for series in run.series):
                failures.append(f"{label}: {' '.join(run.causes) or 'The solver fails at these values.'}")
        error = float(np.sqrt(np.mean([run.error**2 for _, run in runs])))  # as Fit.error
        summary = [f"All files: {_error(error, self.objectives)}"] * (len(runs) > 1) + summary
        return Outcome(curves, summary, error, " ".join(failures))


def _curves(objective: Objective, series: Series, label: str) -> list[Curve]:
    x, rows = series.x.values, np.arange(len(series.x.values))
    is_loop = objective.kind == "iv" and series.relative
    if objective.kind == "oscillation" and series.counted.any():
        start = x[series.counted][0]
        rows = rows[(x >= start) & (x <= start + _CYCLES_SHOWN / objective.figures["frequency"][0])]
    elif objective.kind in ("iv", "frequency") and not is_loop:
        rows = np.argsort(x)
    counted = rows[series.counted[rows]]
    model, measured = (x[rows], series.model[rows]), (x[counted], series.measured[counted])
    across, up = (series.x.name, series.x.unit), (series.name, series.unit)
    curve = Curve(across, up, model, measured, label, series.relative and not is_loop)
    if is_loop and series.unit == "V":  # a sweep of current, too, is drawn with the voltage across
        curve = replace(curve, across=up, up=across, model=model[::-1], measured=measured[::-1])
    return curve.as_loop() if is_loop else [curve]


def _summary(objective: Objective, run: FreeRun) -> str:
    file = {"measured": run.measured, "predicted": run.predicted, "drawn": [{"unit": run.series[0].unit}]}
    figures = [f"{name} {model} ({device} measured)" for name, model, device in beside_measured(file)]
    return ", ".join([_error(run.error, [objective]), *figures])


def _error(error: float, objectives: Sequence[Objective]) -> str:
    kinds = [{"kind": each.kind} for each in objectives]
    return f"error {error_text(error, kinds)}" if np.isfinite(error) else "no finite error"
