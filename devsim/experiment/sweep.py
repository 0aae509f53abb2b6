"""Run a device sweep into a run folder, part by part, so that an interrupted one resumes."""

from __future__ import annotations

import hashlib
import itertools
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from devsim.experiment.document import Document
from devsim.experiment.progress import Progress
from devsim.files import file_hashes, replacing
from devsim.report.page import write_report
from devsim.runs.folder import RunFolder, versions
from devsim.solver.drive import drive_files
from devsim.sweeps.grid import SweepGrid, read_grid
from devsim.sweeps.points import RESULT
from devsim.sweeps.solve import solve_parts
from devsim.sweeps.table import tabulate


def run_sweep(document: Document, out: Path | None, resume: bool, progress: Progress) -> dict[str, Any]:
    given = document.settings.get
    grid = read_grid(document.profile(), document.settings)
    table_name = f"sweep.{given('table', 'parquet').choice(('parquet', 'csv'))}"
    record = document.record(
        grid.profile, _settings(document, grid), file_hashes(drive_files(given("drive")))
    )
    record["versions"] = versions("numba", "numpy")

    folder = RunFolder.reopen(record, out) if resume else None
    if folder and "results" in (stored := folder.read_record()) and folder.has(table_name):
        return _answer(folder, stored["results"])
    if not folder:
        RunFolder.check_free(out)
    results, missing = np.empty(grid.size, RESULT), []
    progress.start(grid.size)
    for part in grid.parts():
        if folder and (kept := _load(folder, part)) is not None:
            results[part.start : part.stop] = kept
            progress.advance("kept", len(part))
        else:
            missing.append(part)
    solved = solve_parts(grid, missing, document.settings)
    first = list(itertools.islice(solved, 1))  # what is wrong should show before a folder is made
    folder = folder or RunFolder.begin(record, out)
    for part, found in itertools.chain(first, solved):
        results[part.start : part.stop] = found
        with replacing(_path(folder, part)) as scratch, scratch.open("wb") as file:
            np.save(file, found)
        progress.advance(f"of {grid.size:,} points", len(part))

    table = tabulate(grid, results)
    summary = table.attrs["summary"] | {"units": table.attrs["units"], "table": table_name}
    folder.write_table(table_name, table)
    folder.write_record(record | {"results": summary})
    shutil.rmtree(folder.path / "parts", ignore_errors=True)
    return _answer(folder, summary)


def _answer(folder: RunFolder, summary: dict[str, Any]) -> dict[str, Any]:
    paths = {"table": folder.path / summary["table"], "folder": folder.path, "report": write_report(folder)}
    return summary | {name: str(path) for name, path in paths.items()}


def _settings(document: Document, grid: SweepGrid) -> dict[str, Any]:
    given = document.settings.get
    over = " and ".join(grid.axes) or "its spread"
    digest = hashlib.sha256(
        repr(list(grid.axes)).encode() + b"".join(a.tobytes() for a in grid.axes.values())
    )
    settings = {
        key: getattr(grid, key) for key in ("duration", "samples", "spread", "seed", "tolerance", "backend")
    }
    return settings | {
        "title": document.title(f"{grid.profile.name} over {over}"),
        "drive": given("drive").plain(),
        "vary": given("vary").plain(),
        "grid": digest.hexdigest(),
    }


def _path(folder: RunFolder, part: range) -> Path:
    return folder.path / "parts" / f"{part.start}-{part.stop}.npy"


def _load(folder: RunFolder, part: range) -> np.ndarray | None:
    """Return a finished part. One that is damaged is solved again."""
    try:
        kept = np.load(_path(folder, part))
    except (OSError, ValueError, EOFError):
        return None
    return kept if kept.dtype == RESULT and kept.shape == (len(part),) else None
