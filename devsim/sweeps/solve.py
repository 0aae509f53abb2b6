"""Solve all the points of a grid."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import pandas as pd

from devsim.config.field import Field
from devsim.solver.solve import solver_of
from devsim.sweeps.cluster import on_cluster
from devsim.sweeps.grid import SweepGrid
from devsim.sweeps.points import RESULT, solve_points
from devsim.sweeps.table import tabulate


def solve_grid(grid: SweepGrid, given: Field) -> pd.DataFrame:
    results = np.empty(grid.size, RESULT)
    for part, found in solve_parts(grid, grid.parts(), given):
        results[part.start : part.stop] = found
    return tabulate(grid, results)


def solve_parts(
    grid: SweepGrid, parts: Sequence[range], settings: Field
) -> Iterator[tuple[range, np.ndarray]]:
    """Yield each part with its results, as they finish. `settings` may give `threads` or a `scheduler`."""
    if settings.get("scheduler").value is not None:
        yield from on_cluster(settings.get("scheduler").text(), solve_points, grid, parts)
        return
    if grid.backend == "gpu":
        yield from ((part, solve_points(grid, part)) for part in parts)
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = cores if settings.get("threads").value is None else settings.get("threads").integer(most=4096)
    solver_of(grid.profile.model)
    pool, stop = ThreadPoolExecutor(threads), np.zeros(1, bool)
    try:
        waiting = {pool.submit(solve_points, grid, part, stop): part for part in parts}
        for future in as_completed(waiting):
            yield waiting.pop(future), future.result()
    finally:
        stop[0] = True
        pool.shutdown(cancel_futures=True)
