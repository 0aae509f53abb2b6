"""Fit each file alone into a run folder, file by file, so that an interrupted run resumes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from devsim.errors import DevsimError
from devsim.experiment.document import KEYS, Document
from devsim.experiment.fit import run_fit
from devsim.experiment.progress import Progress
from devsim.files import file_hashes
from devsim.fitting.ranking import AUTO
from devsim.fitting.wafer.each import FIT, REFIT, fit_each
from devsim.fitting.wafer.files import WaferFile, asks_for_each, read_files
from devsim.fitting.wafer.outcome import Outcome
from devsim.physics.profile import Profile, read_profile
from devsim.report.page import write_report
from devsim.runs.folder import RunFolder, versions
from devsim.sweeps.parts import Parts
from devsim.sweeps.resumable import Executor, resumable_map

_LABELS = {FIT: "fitting each file", REFIT: "searching further"}


def run_fits(document: Document, out: Path | None, resume: bool, progress: Progress) -> dict[str, Any]:
    """Fit the files jointly, or each alone if that is asked."""
    if asks_for_each(document.settings):
        return _run_each(document, out, resume, progress)
    if resume:
        raise DevsimError("--resume: a fit keeps no parts, unless it is of --each file. Leave it out.")
    return run_fit(document, out)


def _run_each(document: Document, out: Path | None, resume: bool, progress: Progress) -> dict[str, Any]:
    files, reference = read_files(document.settings), document.settings.get("profile")
    first = None if reference.value == AUTO else read_profile(reference)
    record = _record(document, files, first)
    was_there = resume or (out is not None and out.exists())
    folder = RunFolder.reopen(record, out) if resume else RunFolder.begin(record, out)

    def stored(
        stage: str, execute: Executor[WaferFile, Outcome], some: Sequence[WaferFile]
    ) -> Iterator[tuple[WaferFile, Outcome]]:
        label, steps = _LABELS.get(stage, "choosing where to start"), int(stage in _LABELS)
        if stage == REFIT:
            progress.advance(label, steps * (len(files) - len(some)))
        for file, outcome, fresh in resumable_map(execute, some, _Outcomes(folder, stage)):
            progress.advance(label if fresh else "kept", steps)
            yield file, outcome

    progress.start(len(files) * len(_LABELS))
    try:
        wafer = fit_each(document.settings, files, first, stored)
    except DevsimError:
        if not resume and not (folder.path / "parts" / FIT).exists():
            _take_back(folder, was_there)
        raise
    wafer.profile.save(folder.path / "profile.yaml", overwrite=True)
    folder.write_table("fits.csv", wafer.to_frame())
    folder.write_table("overlay.csv", wafer.curves())
    results = wafer.summary()
    folder.write_record(record | {"profile": wafer.profile.to_dict(), "results": results})
    paths = {
        "table": folder.path / "fits.csv",
        "profile": folder.path / "profile.yaml",
        "folder": folder.path,
    }
    return results | {name: str(path) for name, path in (paths | {"report": write_report(folder)}).items()}


def _record(document: Document, files: list[WaferFile], first: Profile | None) -> dict[str, Any]:
    given = document.settings.get
    keys = [key for key in ("parameters", *KEYS["fit"]) if key not in ("processes", "scheduler")]
    settings = {key: given(key).plain() for key in keys}
    settings["title"] = document.title(f"{len(files):,} files, each fitted alone")
    settings |= {"files": [file.name for file in files], "start": first.to_dict() if first else AUTO}
    hashes: dict[str, str] = {}
    for file in files:
        with suppress(OSError):  # its row will say so
            (hashes[file.name],) = file_hashes([file.path] if file.path else []).values()
    head = {"kind": "fit_each", "name": f"{document.name}-each", "versions": versions("scipy", "numpy")}
    return document.record(None, settings, hashes) | head


def _take_back(folder: RunFolder, keep_folder: bool) -> None:
    """Nothing worth resuming was done, so leave --out free for the corrected command."""
    for name in ("parts", "checksums"):
        folder.remove_tree(name)
    folder.remove("run.json")
    if not keep_folder:
        with suppress(OSError):
            folder.path.rmdir()


class _Outcomes(Parts[WaferFile, Outcome]):
    def __init__(self, folder: RunFolder, stage: str) -> None:
        super().__init__(folder)
        self.stage = stage

    def files(self, job: WaferFile) -> list[str]:
        return [f"parts/{self.stage}/{job.position}.json"]

    def write(self, job: WaferFile, result: Outcome) -> None:
        self.folder.write_json(self.files(job)[0], asdict(result))

    def read(self, job: WaferFile) -> Outcome:
        return Outcome(**self.folder.read_json(self.files(job)[0]))
