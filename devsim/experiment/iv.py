"""Take an I-V curve, and keep it as a run folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from devsim.analysis.commands import iv
from devsim.analysis.iv_curve import curve_from
from devsim.config.options import with_defaults
from devsim.experiment.document import KEYS, Document
from devsim.report.page import write_report
from devsim.runs.folder import RunFolder, versions


def run_iv(document: Document, out: Path | None) -> dict[str, Any]:
    RunFolder.check_free(out)
    curve = curve_from(document.profile(), document.settings)
    given = with_defaults(iv, document.settings).get
    settings = {key: given(key).plain() for key in KEYS["iv"]}
    settings["title"] = document.title(f"I-V curve of {curve.profile.name}")
    record = document.record(curve.profile, settings, {})

    folder = RunFolder.create(out, document.name)
    folder.write_columns("iv.csv", curve.columns)
    folder.write_record(record | {"versions": versions("llvmlite", "numpy"), "results": curve.summary})
    paths = {"folder": folder.path, "table": folder.path / "iv.csv", "report": write_report(folder)}
    return curve.summary | {key: str(path) for key, path in paths.items()}
