"""The free parameters as the optimiser sees them: all of size 1, and the positive ones as logarithms."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from devsim.fitting.objectives.objective import Values
from devsim.physics.model import Model
from devsim.physics.roles import LOAD

Residuals = Callable[[Values], np.ndarray]
_PASSIVE = ("ohm", "F", "H")  # what is positive in these units stays so
_WIDEST = 14.0  # e-folds from the start


@dataclass(frozen=True)
class ParameterSpace:
    """The point of all ones stands for `start`."""

    model: Model
    start: dict[str, float]  # of every parameter
    limits: Mapping[str, tuple[float, float]]  # of the free ones, in SI
    step: float = 2e-5  # of the search's finite differences

    @property
    def names(self) -> list[str]:
        return list(self.limits)

    def at(self, values: Values) -> ParameterSpace:
        inside = {name: float(np.clip(values[name], *limits)) for name, limits in self.limits.items()}
        return replace(self, start={**values, **inside})

    def is_logarithmic(self, name: str) -> bool:
        spec = self.model.parameters[name]
        bounds, passive = spec.bounds, spec.unit in _PASSIVE and spec.default != 0
        positive = bounds.get("above", -1) >= 0 or bounds.get("at_least", 0) > 0 or self.limits[name][0] > 0
        return (positive or passive) and self.start[name] > 0

    def scale(self, name: str) -> float:
        """Return what counts as a large change of a parameter that is not logarithmic."""
        unit, width = self.model.parameters[name].unit, np.ptp(self.limits[name])
        peers = [
            abs(value)
            for other, value in self.start.items()
            if value and self.model.parameters[other].unit == unit
        ]
        inverse = [
            1 / self.start[o]
            for o, p in self.model.parameters.items()
            if (unit, p.unit) == ("S", "ohm") and self.start[o]
        ]
        return float(min(max(abs(self.start[name]), 0.1 * min(peers or inverse or [10.0])), width))

    def value(self, name: str, x: float) -> float:
        if self.is_logarithmic(name):
            return self.start[name] * float(np.exp(min(x - 1, 600)))
        return self.start[name] + self.scale(name) * (x - 1)

    def values(self, point: np.ndarray) -> dict[str, float]:
        return self.start | {name: self.value(name, x) for name, x in zip(self.limits, point, strict=True)}

    def _range(self, name: str) -> np.ndarray:
        limits = np.array(self.limits[name])
        if self.is_logarithmic(name):
            return 1 + np.clip(np.log(np.maximum(limits, 1e-300) / self.start[name]), -_WIDEST, _WIDEST)
        return 1 + (limits - self.start[name]) / self.scale(name)

    def bounds(self) -> np.ndarray:
        """Return the lowest point and the highest."""
        return np.sort([self._range(name) for name in self.limits]).T

    def jacobian(self, residuals: Residuals, point: np.ndarray, central: bool = False) -> np.ndarray:
        step, here, columns = 5e-4 if central else self.step, residuals(self.values(point)), []
        for move in np.eye(len(point)) * step:
            ahead = (residuals(self.values(point + move)) - here) / step
            usable = np.isfinite(ahead).all()
            behind = (here - residuals(self.values(point - move))) / step if central or not usable else ahead
            sides = [side for side in (ahead, behind) if np.isfinite(side).all()]
            columns.append(_slopes(sides[0], sides[-1]) if sides else np.zeros_like(here))
        return np.array(columns).T

    def minimise(
        self, residuals: Residuals, tether: float, max_steps: int, gain: float = 1e-8
    ) -> tuple[dict[str, float], bool]:
        """Return the best values, and whether the search ended by itself.

        A faint pull of strength `tether` keeps what the data leaves open near its start, and most of all the load.
        A step that lowers the cost by less than the share `gain` is the last.
        """
        pull = tether * np.array(
            [30.0 if self.model.parameters[name].role == LOAD else 1.0 for name in self.limits]
        )
        bounds = self.bounds()
        first = np.clip(1.0, *bounds)

        def objective(point: np.ndarray) -> np.ndarray:
            found = np.append(residuals(self.values(point)), pull * np.arcsinh(point - 1))
            return found if np.isfinite(found @ found) else np.full(len(found), np.nan)

        def jacobian(point: np.ndarray) -> np.ndarray:
            return np.vstack([self.jacobian(residuals, point), np.diag(pull / np.hypot(point - 1, 1))])

        if not np.isfinite(objective(first)).all():
            return self.start, True
        result = least_squares(
            objective, first, jacobian, bounds, ftol=gain, xtol=1e-9, gtol=None, max_nfev=max_steps + 2
        )
        return self.values(result.x), bool(result.success)


def _slopes(ahead: np.ndarray, behind: np.ndarray) -> np.ndarray:
    """Return the mean of two one-sided differences, but the gentler one where a residual jumps within the step.

    A fit often ends at the edge of a jump, such as a fold passing a reading. As a slope, it would feign precision.
    """
    gentler = np.where(np.abs(ahead) < np.abs(behind), ahead, behind)
    return np.where(np.abs(ahead - behind) > 0.1 * np.linalg.norm(gentler), gentler, (ahead + behind) / 2)
