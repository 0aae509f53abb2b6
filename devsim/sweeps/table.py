"""A sweep's results as a table."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from devsim.analysis.locking import firing_members
from devsim.analysis.regime import FIGURES, INVALID, REGIMES
from devsim.errors import warn_once
from devsim.sweeps.grid import SweepGrid
from devsim.sweeps.points import RESULT, notes, seeks_window
from devsim.sweeps.summary import summary_of

# Against a parameter of the same name, these results give way.
_OF_PERIODS = ("period", "spikes_per_period", "interval_scatter")


def column_of(name: str) -> str:
    """Keep a parameter apart from a result of the same name."""
    return f"parameter.{name}" if name in {*(RESULT.names or ()), "sample"} - {*_OF_PERIODS} else name


def tabulate(grid: SweepGrid, results: np.ndarray) -> pd.DataFrame:
    points, model = np.arange(grid.size), grid.profile.model
    on_grid, sample = grid.coordinates(points)
    columns: dict[str, Any] = {column_of(name): values for name, values in on_grid.items()}
    units = {column_of(name): grid.units[name] for name in grid.axes}
    drawn = {name: f"{name}.drawn" if name in grid.axes else column_of(name) for name in grid.drawn}
    if grid.samples:
        values = grid.values(points)
        columns |= {"sample": sample} | {column: values[name] for name, column in drawn.items()}
        units |= {column: grid.units[name] for name, column in drawn.items()}
    columns["regime"] = pd.Series(REGIMES).take(results["regime"]).array
    columns |= {name: results[name] for name in (*FIGURES, "spike_count") if name not in _OF_PERIODS}
    if seeks_window(grid):
        columns["can_oscillate"] = results["can_oscillate"]
    columns["note"] = pd.Categorical.from_codes(results["note"], notes(model)).remove_unused_categories()
    named = {name: f"result.{name}" if name in columns else name for name in _OF_PERIODS}
    columns |= {column: results[name] for name, column in named.items()}
    for name, found in _of_members(grid, results).items():
        columns[column := f"result.{name}" if name in columns else name] = found
        units |= {column: "Hz"} if name.endswith(".frequency") else {}
    table = pd.DataFrame(columns)
    units |= {
        "frequency": "Hz",
        "amplitude": model.amplitude_unit,
        "energy_per_spike": "J",
        named["period"]: "s",
    }
    layout = {"axes": [column_of(name) for name in grid.axes], "drawn": list(drawn.values())}
    table.attrs = {"units": units, "summary": layout | summary_of(grid, results)}
    for warning in table.attrs["summary"]["warnings"]:
        warn_once(warning, key=(warning, grid.profile, grid.duration))
    return table


def _of_members(grid: SweepGrid, results: np.ndarray) -> dict[str, np.ndarray]:
    """Return the frequency and the phase of each device in a circuit."""
    names = firing_members(grid.profile.model) if results.dtype != RESULT else []
    return {
        f"{name}.{figure}": np.where(
            results["regime"] < INVALID, results["members"][figure][:, column], np.nan
        )
        for column, name in enumerate(names)
        for figure in ("frequency", "phase")
    }
