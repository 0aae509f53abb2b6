"""Solve all the points of a grid."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from devsim.config.field import Field
from devsim.solver.solve import solver_of, stop_flag
from devsim.sweeps.cluster import on_cluster
from devsim.sweeps.grid import SweepGrid
from devsim.sweeps.points import result_dtype, solve_points
from devsim.sweeps.processes import cores
from devsim.sweeps.resumable import Finished, in_threads, in_turn
from devsim.sweeps.table import tabulate


def solve_grid(grid: SweepGrid, given: Field) -> pd.DataFrame:
    results = np.empty(grid.size, result_dtype(grid))
    # Nothing is stored on the way, so threads take fewer parts: each costs a millisecond of Python.
    parts = grid.parts(6 * _threads(given)) if given.get("scheduler").value is None else grid.parts()
    for part, found in solve_parts(grid, parts, given):
        results[part.start : part.stop] = found
    return tabulate(grid, results)


def solve_parts(grid: SweepGrid, parts: Sequence[range], settings: Field) -> Finished[range, np.ndarray]:
    """Yield each part with its results, as they finish. `settings` may give `threads` or a `scheduler`."""
    work = partial(solve_points, grid)
    if settings.get("scheduler").value is not None:
        return on_cluster(work, parts, settings.get("scheduler").text())
    if grid.backend == "gpu":
        return in_turn(work, parts)
    solver_of(grid.profile.model)
    stop = stop_flag()
    return in_threads(partial(work, stop=stop), parts, _threads(settings), interrupt=lambda: stop.fill(1))


def _threads(settings: Field) -> int:
    if settings.get("threads").value is not None:
        return settings.get("threads").integer(most=4096)
    return cores()
