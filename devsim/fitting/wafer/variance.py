"""Divide the scatter of fitted values among devices, cycles and the fits' own errors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from devsim.config.units import format_quantity
from devsim.fitting.objectives.objective import widening

_ROUNDING = 1e-12  # of the mean: what equal values seem to scatter by


@dataclass(frozen=True)
class Spread:
    """A mean and standard deviations, in `unit`. One that the files cannot tell is None."""

    mean: float  # of the devices' means
    devices: float | None
    cycles: float | None
    fit: float  # the standard error of one file's value, which is taken out of the two above
    mean_error: float
    files: int
    unit: str

    def __repr__(self) -> str:
        known = {"between devices": self.devices, "between cycles": self.cycles}
        parts = [f"{format_quantity(s, self.unit, 3)} {name}" for name, s in known.items() if s is not None]
        return f"Spread({', '.join([f'mean {format_quantity(self.mean, self.unit)}', *parts])})"


def components(values: pd.Series, devices: pd.Series, errors: pd.Series, unit: str) -> Spread:
    """The one-way analysis of variance with random effects, for any number of cycles of each device.

    A device's mean scatters by its cycles too, and that part is no spread between devices.
    """
    by_device = values.groupby(devices)
    counts, means, noise = by_device.count(), by_device.mean(), float((errors**2).mean())
    repeats, others = len(values) - len(means), len(means) - 1
    within = float(((values - by_device.transform("mean")) ** 2).sum() / repeats) if repeats else noise
    between = float(means.var() - within * (1 / counts).mean()) if others else 0.0
    scatter = means.var() / len(means) if others else within / len(values)

    def deviation(variance: float) -> float:
        return variance**0.5 if variance > (_ROUNDING * means.mean()) ** 2 else 0.0

    return Spread(
        mean=float(means.mean()),
        devices=deviation(between) if others else None,
        cycles=deviation(within - noise) if repeats else None,
        fit=noise**0.5,
        mean_error=float(max(scatter, noise / len(values)) ** 0.5 * widening(others or repeats or 1e9)),
        files=len(values),
        unit=unit,
    )


def correlations_of(means: pd.DataFrame) -> pd.DataFrame:
    """Of the columns, from a row for each device. Gaps can make pairs contradict each other, which is evened out."""
    found = np.nan_to_num(means.corr(min_periods=4).to_numpy())
    np.fill_diagonal(found, 1)
    sizes, directions = np.linalg.eigh(found)
    found = directions * np.maximum(sizes, 0) @ directions.T
    scale = np.sqrt(np.diag(found))
    return pd.DataFrame(np.clip(found / scale / scale[:, None], -1, 1), means.columns, means.columns)
