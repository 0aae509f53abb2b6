"""What the explorer draws, whether or not there is a measurement."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from devsim.physics.model import Parameter
from devsim.physics.profile import Profile

Points = tuple[np.ndarray, np.ndarray]  # across and up, in SI


@dataclass(frozen=True, eq=False)
class Curve:
    across: tuple[str, str]  # a quantity's name and unit
    up: tuple[str, str]
    model: Points
    measured: Points | None = None
    label: str = ""  # tells apart the curves of one panel
    logarithmic: bool = False

    @property
    def panel(self) -> tuple[Any, ...]:
        return self.across, self.up, self.logarithmic

    def as_loop(self) -> list[Curve]:
        """Return an I-V curve on linear axes, and the size of its current on a logarithmic one."""

        def folded(points: Points) -> Points:
            # Rounding leaves a trace of current at 0 V, which would stretch the axis over many empty decades.
            return points[0], np.where((points[0] != 0) & (points[1] != 0), np.abs(points[1]), np.nan)

        measured = self.measured and folded(self.measured)
        up = (f"|{self.up[0]}|", self.up[1])
        return [self, replace(self, up=up, model=folded(self.model), measured=measured, logarithmic=True)]


@dataclass(frozen=True, eq=False)
class Outcome:
    """Of one set of values."""

    curves: list[Curve]
    summary: list[str]  # a line for each file
    error: float | None = None
    failure: str = ""  # why a curve is missing
    notes: list[str] = field(default_factory=list)

    def largest_measured(self, unit: str) -> float:
        """Return the largest measured size in this unit, or 0. Counts and times say nothing of the device."""
        sizes = [
            np.nanmax(np.abs(values), initial=0.0)
            for curve in self.curves
            for (_, own), values in zip((curve.across, curve.up), curve.measured or (), strict=False)
            if own == unit and unit not in ("1", "s")
        ]
        return float(max(sizes, default=0.0))


class Subject(Protocol):
    """A profile under some conditions, to be run with other values."""

    profile: Profile
    shaping: set[str]  # the parameters that its curves depend on
    usual: list[str]  # those of them that have a slider unasked
    drive: dict[str, tuple[Parameter, float]]  # the conditions that may have a slider too

    def run(self, values: Mapping[str, float]) -> Outcome: ...
