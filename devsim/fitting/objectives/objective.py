"""What a fit works on: each file becomes an objective, which sets measured series beside the model's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy import special

from devsim.fitting.measurement import Measurement
from devsim.physics.model import Model

Values = Mapping[str, float]  # of the parameters, in SI


@dataclass(frozen=True)
class Axis:
    name: str
    unit: str
    values: np.ndarray


@dataclass(frozen=True)
class Series:
    """Points in the order in which they were measured, in SI."""

    name: str
    unit: str
    x: Axis
    measured: np.ndarray
    model: np.ndarray
    valid: np.ndarray | None = None  # the points that count at all: not clipped, not at a limit
    fitted: np.ndarray | None = None  # those of them that the least squares see
    along: Axis | None = None  # what a misfit would follow, if not x
    memory: int = 1  # points over which the device's own noise may persist
    relative: bool = False  # errors count as shares of the value
    may_be_noise: bool = False  # the signal may rightly lie below the noise
    robust: bool = False  # of relative errors: they stand for themselves, and a few far off count less

    def errors(self) -> np.ndarray:
        return np.log(self.model / self.measured) if self.relative else self.model - self.measured

    @property
    def counted(self) -> np.ndarray:
        return np.ones(len(self.measured), bool) if self.valid is None else self.valid

    def residuals(self) -> np.ndarray:
        return self.errors()[self.counted if self.fitted is None else self.counted & self.fitted]

    @property
    def knee(self) -> float:
        """Beyond it a residual counts less than by its square: four standard deviations, as the median shows them."""
        return max(6 * float(np.median(np.abs(self.residuals()))), 1e-6) if self.robust else np.inf

    @property
    def span(self) -> float:
        """The size of the signal, which errors are set against."""
        measured = self.measured[self.counted]
        if self.relative:
            return 1.0 if self.robust else max(float(np.ptp(np.log(np.abs(measured)))), 1.0)
        return float(max(np.ptp(measured), 0.1 * np.abs(measured).max())) or 1.0


@dataclass(frozen=True)
class Feature:
    """A figure read off the data, such as a threshold, beside the model's."""

    name: str
    unit: str
    measured: float
    model: float
    sigma: float  # standard error of `measured`
    misfit: float | None = None  # what a search sees, if not the difference

    @property
    def residual(self) -> float:
        return self.model - self.measured if self.misfit is None else self.misfit

    @classmethod
    def of(cls, name: str, unit: str, samples: np.ndarray, model: float, floor: float) -> Feature:
        """From one sample for each cycle. `floor` is the error that more cycles would not remove."""
        count = len(samples)
        scatter = samples.std(ddof=1) / np.sqrt(count) * widening(count - 1) if count > 1 else 0.0
        return cls(name, unit, float(samples.mean()), model, float(np.hypot(scatter, floor)))


@dataclass(frozen=True)
class FreeRun:
    """The model on the file's bench, told nothing but the drive, beside what was measured."""

    series: list[Series]  # as the report draws them
    error: float  # the rms of ln(model / measured) for a curve; a share for a trace
    measured: dict[str, float | None] = field(default_factory=dict)  # such as the threshold, in SI
    predicted: dict[str, float | None] = field(default_factory=dict)
    causes: list[str] = field(default_factory=list)  # where it misses by more than the data's own scatter

    @classmethod
    def of(cls, series: list[Series]) -> FreeRun:
        """With the largest rms among the series: of the logarithm, or else as a share of the range."""
        errors = [
            np.sqrt(np.mean(s.errors()[s.counted] ** 2)) / (1 if s.relative else s.span) for s in series
        ]
        return cls(series, float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf)))


def widening(freedom: float) -> float:
    """Return by how much an interval grows when its noise is estimated from few points."""
    return float(special.stdtrit(max(freedom, 1), 0.975) / special.ndtri(0.975))


class Objective:
    kind: ClassVar[str]
    advice: ClassVar[str] = (
        "Measure over a wider range, or at another drive."  # for what it leaves undetermined
    )
    difference_step: ClassVar[float] = (
        2e-5  # large enough that the model's own roughness does not pass for a slope
    )

    def __init__(self, model: Model, data: Measurement) -> None:
        self.model, self.data = model, data
        self.figures: dict[str, tuple[float, str]] = {}  # read off the data, with their units
        self.causes: list[str] = []  # why the model cannot fit, whatever its values
        self.counted: dict[str, float] = {}  # parameters that the data states outright

    def compare(self, values: Values) -> tuple[list[Series], list[Feature]]:
        """Where the model gives no answer, its values are NaN."""
        raise NotImplementedError

    def free_run(self, values: Values) -> FreeRun:
        """To be overridden wherever `compare` leans on the measurement, as by timing the model to it."""
        return FreeRun.of(self.compare(values)[0])

    def parameters(self) -> set[str]:
        """Return the parameters that this measurement bears on."""
        raise NotImplementedError

    def rough(self, values: Values) -> np.ndarray:
        """Return residuals, as shares of the signal, that lead to good starting values from far away."""
        series, features = self.compare(values)
        marks = [(mark.model - mark.measured) / (abs(mark.measured) + mark.sigma) for mark in features]
        return np.arcsinh(np.concatenate([*(s.residuals() / s.span for s in series), marks]))

    def first_guess(self, values: Values) -> dict[str, float]:
        """Return better starting values for some parameters."""
        return {}

    def settle(self, values: Values) -> None:
        """Revise how the data is divided, now that the model is near it."""

    def cycles(self) -> list[Objective]:
        """Return each repeat of the measurement on its own, if their spread is of interest."""
        return []

    def misfit_advice(self, series: Series) -> str:
        return ""
