"""How a profile or a result shows itself in a notebook."""

from __future__ import annotations

from typing import Any

from devsim.analysis.simulate import Simulation
from devsim.display.result_views import views_of
from devsim.fitting.result import Fit
from devsim.fitting.wafer.result import WaferFit
from devsim.physics.profile import Profile
from devsim.report.folder_views import folder_views
from devsim.report.page import notebook_summary
from devsim.runs.folder import RECORD, RunFolder

_KINDS = {Simulation: "simulate", Fit: "fit", WaferFit: "fit_each"}


def summary_html(result: Any) -> str | None:
    """Return None for a run whose folder has gone, so that the notebook shows its `repr`."""
    if isinstance(result, Profile):  # without its curve, which would take a simulation
        return notebook_summary("profile", {}, {"profile": result})
    if kind := _KINDS.get(type(result)):
        results = {"amplitude_unit": result.profile.model.amplitude_unit} | result.summary()
        return notebook_summary(kind, views_of(result), {"results": results, "profile": result.profile})
    if "folder" not in result or not (folder := RunFolder(result.folder)).has(RECORD):
        return None
    views, values = folder_views(folder)
    return notebook_summary(values["kind"], views, values | {"report": folder.path / "report.html"})
