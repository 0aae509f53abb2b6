"""Run a fit, and keep it as a run folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from devsim.experiment.document import KEYS, Document
from devsim.fitting.ranking import best_fit
from devsim.report.page import write_report
from devsim.runs.folder import RunFolder, versions


def run_fit(document: Document, out: Path | None) -> dict[str, Any]:
    RunFolder.check_free(out)
    given = document.settings.get
    fit = best_fit(document.settings)
    start = fit._start or fit.profile
    settings = {key: given(key).plain() for key in ("parameters", *KEYS["fit"])}
    first, more = fit.files[0]["name"], sum(not file["held_out"] for file in fit.files) - 1
    settings["title"] = document.title(f"{start.name} fitted to {first}" + f" and {more} more" * (more > 0))
    record = document.record(fit.profile, settings, dict(fit.profile.provenance["files"]))
    record |= {
        "start": start.to_dict(),
        "versions": versions("scipy", "numpy"),
        "results": fit.summary(),
    }

    folder = RunFolder.create(out, f"{document.name}-fit")
    fit.profile.save(folder.path / "profile.yaml")
    folder.write_table("overlay.csv", fit.to_frame())
    if len(rivals := fit.rivals()):
        folder.write_table("rivals.csv", rivals)
    folder.write_record(record)
    paths = {"profile": folder.path / "profile.yaml", "folder": folder.path, "report": write_report(folder)}
    return record["results"] | {name: str(path) for name, path in paths.items()}
