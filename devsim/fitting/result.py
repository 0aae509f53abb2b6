"""What a fit returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from devsim.analysis.bias_point import BiasSearch
from devsim.config.units import format_quantity
from devsim.errors import check_choice
from devsim.fitting.uncertainty import Estimate
from devsim.fitting.verdict import Verdict
from devsim.physics.profile import Profile
from devsim.showable import Showable


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Showable):
    """What `devsim.fit` returns. All values are in SI.

    `fit["C_m"]` is a free parameter's estimate: its `value`, and its 95 % interval from `low` to `high`.

    Attributes:
        profile: The fitted device, which every other function takes.
        verdict: "good" if only noise is left between model and data, and else "poor".
        causes: Why it is poor, in sentences.
        parameters: The estimate of each free parameter, by name.
        undetermined: The free parameters that the data does not settle.
        on_bound: Those that ended on one of their bounds.
        warnings: What deserves a second look, in sentences.
        correlations: Between the errors of the fitted values, by both names.
        spread: Standard deviations from cycle to cycle, by name, as shares of the value.
        proposal: A bench and a `drive` at which the device should oscillate, with its `frequency`; or None.
        files: For each file, how it was read and how well it is matched.
        ranking: The models that were tried, best first, each with its `profile`, `error` and `values`.
        unsuited: Why other models could not be tried, by name.
    """

    verdict: str
    causes: list[str]
    parameters: dict[str, Estimate]
    undetermined: list[str]
    on_bound: list[str]
    warnings: list[str]
    profile: Profile
    correlations: dict[str, dict[str, float]]
    spread: dict[str, float]
    proposal: dict[str, float] | None
    files: list[dict[str, Any]]
    _verdicts: list[Verdict]
    ranking: list[dict[str, Any]] = field(default_factory=list)
    unsuited: dict[str, str] = field(default_factory=dict)
    _start: Profile | None = None
    _rivals: dict[str, list[Verdict]] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Estimate:
        check_choice("fit[...]", name, self.parameters)
        return self.parameters[name]

    def __repr__(self) -> str:
        values = [
            f"{name}={format_quantity(each.value, each.unit)}" for name, each in self.parameters.items()
        ]
        return (
            f"Fit({self.profile.name}: {self.verdict}, error {100 * self.error:.3g} %; {', '.join(values)})"
        )

    @property
    def error(self) -> float:
        """How far a free run of `profile` is from the data: the rms over the fitted files. 0.03 is 3 %."""
        return float(np.sqrt(np.mean([file["error"] ** 2 for file in self.files if not file["held_out"]])))

    @property
    def values(self) -> dict[str, float]:
        """The free parameters' values, by name."""
        return {name: estimate.value for name, estimate in self.parameters.items()}

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """Their 95 % intervals, as (low, high)."""
        return {name: (estimate.low, estimate.high) for name, estimate in self.parameters.items()}

    def to_frame(self) -> pd.DataFrame:
        """Return each measured point beside the model's. `source` is a position in `files`."""
        frames = [
            pd.DataFrame(
                {"source": k, "series": s.name, "x": s.x.values, "along": (s.along or s.x).values}
            ).assign(measured=s.measured, model=s.model, counted=s.counted)
            for k, verdict in enumerate(self._verdicts)
            for s in verdict.free_run.series
        ]
        return pd.concat(frames, ignore_index=True)

    def rivals(self) -> pd.DataFrame:
        """Return the free runs of the other models in `ranking`, at the points of `to_frame`."""
        frames = [
            pd.DataFrame({"profile": name, "source": k, "series": s.name, "x": s.x.values, "model": s.model})
            for name, verdicts in self._rivals.items()
            for k, verdict in enumerate(verdicts)
            for s in verdict.free_run.series
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    def summary(self) -> dict[str, Any]:
        """Return plain data; an interval that is open on one side has None there."""
        origins = self.profile.provenance["parameters"]
        names = (
            "verdict",
            "error",
            "causes",
            "undetermined",
            "on_bound",
            "warnings",
            "correlations",
            "spread",
            "proposal",
            "files",
            "ranking",
            "unsuited",
        )
        found = {name: getattr(self, name) for name in names}
        found["parameters"] = {name: vars(estimate) for name, estimate in self.parameters.items()}
        found["inherited"] = [name for name, origin in origins.items() if origin.startswith("inherited")]
        specs = self.profile.settable
        found["proposal_units"] = {name: specs[name].unit for name in self.proposal or () if name in specs}
        # A bare device's own input is a current, but behind the proposed load it is a voltage.
        found["proposal_drive_unit"] = self.proposal and BiasSearch(self.profile).model.input_unit
        return _finite(found)


def _finite(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_finite(item) for item in data]
    return (float(data) if math.isfinite(data) else None) if isinstance(data, float | np.floating) else data
