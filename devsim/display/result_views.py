"""The views of a result in memory: the same that its run folder would give."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from devsim.analysis.simulate import Simulation
from devsim.display.characteristic import characteristic
from devsim.errors import DevsimError, quote, suggest
from devsim.files import shipped
from devsim.fitting.result import Fit
from devsim.fitting.wafer.result import WaferFit
from devsim.instruments.commands import read
from devsim.instruments.reader import table_of
from devsim.physics.profile import PROFILES, Profile, load_profile
from devsim.physics.synapse import is_synapse
from devsim.report import iv_figures
from devsim.report.column_figures import column_views
from devsim.report.fit_figures import fit_views
from devsim.report.folder_views import folder_views
from devsim.report.profile_figures import pulse_response, schematic
from devsim.report.simulation_figures import simulation_views
from devsim.report.sweep_figures import sweep_views
from devsim.report.view import View
from devsim.report.wafer_figures import wafer_views
from devsim.runs.folder import RunFolder


def views_of(result: Any, wanted: str | None = None) -> dict[str, View]:
    """Return them by name, the main one first. Costly ones may be left out unless they are `wanted`."""
    match result:
        case Simulation():
            spikes = result.device_spike_times or {"time": result.spike_times}
            return simulation_views(result.traces, result.profile.model, result.summary(), spikes)
        case Fit():
            return fit_views(
                result.to_frame(), result.summary(), result.rivals() if result.ranking[1:] else None
            )
        case WaferFit():
            return wafer_views(result.to_frame(), result.curves(), result.summary())
        case Profile():
            return _of_profile(result, wanted)
        case pd.DataFrame():
            return _of_table(result)
        case Mapping() if "folder" in result:  # what `run` returns, or a command's JSON
            return folder_views(RunFolder(result["folder"]))[0]
        case str() | os.PathLike():
            return _of_path(Path(result).expanduser(), wanted)
    raise DevsimError(
        f"plot: got {quote(result)}. Pass what read, iv, simulate, sweep, fit or run returned, "
        "a profile, or a run folder."
    )


def _of_path(path: Path, wanted: str | None) -> dict[str, View]:
    if path.is_dir():
        return folder_views(RunFolder(path))[0]
    if str(path) in shipped(PROFILES) or path.suffix.lower() in (".yaml", ".yml"):
        return _of_profile(load_profile(str(path)), wanted)
    if not path.exists():
        options = suggest(str(path), shipped(PROFILES))
        raise DevsimError(f"plot: {quote(str(path))} is no run folder, file or built-in profile. {options}")
    return _of_table(read(path))


def _of_profile(profile: Profile, wanted: str | None) -> dict[str, View]:
    views = {"schematic": schematic(profile)}
    if wanted in views:
        return views
    curve = characteristic(profile)
    return ({"pulses": pulse_response(curve)} if is_synapse(profile.model) else views_of(curve)) | views


def _of_table(table: pd.DataFrame) -> dict[str, View]:
    """pandas keeps `attrs` in a selection. One of rows is drawn like the whole, and one of columns like any table."""
    about = table.attrs
    if table.empty:
        raise DevsimError("plot: the table is empty. Select some rows.")
    if "switching_points" in about and {*iv_figures.COLUMNS} <= {*table}:
        return _of_iv(table)
    if "summary" in about and {"regime", *about["units"]} <= {*table}:
        return sweep_views(table, about["summary"] | {"units": about["units"]})
    return column_views(table_of(table, "plot"))[0]


def _of_iv(table: pd.DataFrame) -> dict[str, View]:
    points, volts = table.attrs["switching_points"], table.voltage
    if len(table) < table.attrs["points"]:  # a selection; its folds may lie a little beyond its rows
        margin = 0.05 * (volts.max() - volts.min())
        points = [each for each in points if volts.min() - margin <= each["voltage"] <= volts.max() + margin]
    columns = {name: table[name].to_numpy() for name in iv_figures.COLUMNS}
    return iv_figures.iv_views(columns, table.attrs | {"switching_points": points})
