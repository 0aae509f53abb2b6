"""Run a device sweep into a run folder, part by part, so that an interrupted one resumes."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from devsim.config.field import Field
from devsim.config.ranges import is_range
from devsim.experiment.commands import TABLE
from devsim.experiment.document import Document
from devsim.experiment.progress import Progress
from devsim.files import file_hashes, replacing
from devsim.report.page import write_report
from devsim.runs.folder import RunFolder, versions
from devsim.solver.drive import drive_files
from devsim.sweeps.grid import SweepGrid, read_grid
from devsim.sweeps.parts import Parts
from devsim.sweeps.points import RESULT, result_dtype
from devsim.sweeps.resumable import resumable_map
from devsim.sweeps.solve import solve_parts
from devsim.sweeps.table import tabulate

_MAX_LISTED = 1000  # values of one axis in run.json


def run_sweep(document: Document, out: Path | None, resume: bool, progress: Progress) -> dict[str, Any]:
    given = document.settings.get
    grid = read_grid(document.profile(), document.settings)
    table_name = f"sweep.{given(TABLE.name, TABLE.default).choice(('parquet', 'csv'))}"
    record = document.record(
        grid.profile, _settings(document, grid), file_hashes(drive_files(given("drive")))
    )
    record["versions"] = versions("llvmlite", "numba", "numpy")

    if resume:
        folder = _reopen(record, out)
        if "results" in (stored := folder.read_record()) and _Table(folder).holds(table_name):
            return _answer(folder, stored["results"])
        parts = _SolvedParts(folder)
    else:
        parts = _FirstParts(record, out)
    results = np.empty(grid.size, result_dtype(grid))
    progress.start(grid.size)
    solve = partial(solve_parts, grid, settings=document.settings)
    for part, found, fresh in resumable_map(solve, grid.parts(), parts):
        results[part.start : part.stop] = found
        progress.advance(f"of {grid.size:,} points" if fresh else "kept", len(part))

    folder, table = parts.folder, tabulate(grid, results)
    summary = table.attrs["summary"] | {"units": table.attrs["units"], "table": table_name}
    _Table(folder).store(table_name, table)
    folder.write_record(record | {"results": summary})
    folder.remove_tree("parts")
    return _answer(folder, summary)


def _reopen(record: dict[str, Any], out: Path | None) -> RunFolder:
    """A grid is the same if its values are, or if it is written alike: machines round a log range differently."""
    folder = RunFolder.reopen(record, out, unchecked=("vary", "grid"))
    now, then = record["settings"], folder.read_record()["settings"]
    if now["grid"] != then.get("grid") and list((now["vary"] or {}).items()) != list(
        (then.get("vary") or {}).items()
    ):
        raise folder.differs("settings.vary")
    return folder


def _answer(folder: RunFolder, summary: dict[str, Any]) -> dict[str, Any]:
    paths = {"table": folder.path / summary["table"], "folder": folder.path, "report": write_report(folder)}
    return summary | {name: str(path) for name, path in paths.items()}


def _settings(document: Document, grid: SweepGrid) -> dict[str, Any]:
    given = document.settings.get
    over = " and ".join(grid.axes) or ("its uncertainty" if grid.uncertain else "its spread")
    digest = hashlib.sha256(
        repr(list(grid.axes)).encode() + b"".join(a.tobytes() for a in grid.axes.values())
    )
    settings = {
        key: getattr(grid, key) for key in ("duration", "samples", "spread", "seed", "tolerance", "backend")
    }
    return settings | {
        "title": document.title(f"{grid.profile.name} over {over}"),
        "drive": given("drive").plain(),
        "vary": {name: _stated(given("vary").get(name), axis) for name, axis in grid.axes.items()}
        or given("vary").plain(),
        "uncertainty": bool(grid.uncertain) or None,  # as in folders that lack the key
        "grid": digest.hexdigest(),
    }


def _stated(entry: Field, axis: np.ndarray) -> Any:
    """Return an axis as it was written; for a long list, which the table holds anyway, its outline."""
    if is_range(entry) or len(axis) <= _MAX_LISTED:
        return entry.plain()
    digest = hashlib.sha256(axis.tobytes()).hexdigest()
    return {"count": len(axis), "min": axis.min().item(), "max": axis.max().item(), "sha256": digest}


class _SolvedParts(Parts[range, np.ndarray]):
    def files(self, job: range) -> list[str]:
        return [f"parts/{job.start}-{job.stop}.npy"]

    def write(self, job: range, result: np.ndarray) -> None:
        with replacing(self.folder.path / self.files(job)[0]) as scratch, scratch.open("wb") as file:
            np.save(file, result)

    def read(self, job: range) -> np.ndarray:
        kept = np.load(self.folder.path / self.files(job)[0])
        if kept.dtype.descr[: len(RESULT.descr)] != RESULT.descr or kept.shape != (len(job),):
            raise ValueError("not the results of these points")
        return kept


class _FirstParts(_SolvedParts):
    """Begins the folder with the first part, so that what is wrong shows before a folder is made."""

    def __init__(self, record: dict[str, Any], out: Path | None) -> None:
        RunFolder.check_free(out)
        self._record, self._out = record, out

    @cached_property
    def folder(self) -> RunFolder:  # type: ignore[override]
        return RunFolder.begin(self._record, self._out)

    def missing(self, jobs: Sequence[range]) -> list[int]:
        return list(range(len(jobs)))


class _Table(Parts[str, pd.DataFrame]):
    def files(self, job: str) -> list[str]:
        return [job]

    def write(self, job: str, result: pd.DataFrame) -> None:
        self.folder.write_table(job, result)

    def read(self, job: str) -> pd.DataFrame:
        return self.folder.read_table(job)
