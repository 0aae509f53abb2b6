"""Keep a simulation as a run folder."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from devsim.files import file_hashes
from devsim.lab.simulate import Simulation
from devsim.report.page import write_report
from devsim.runs.folder import RunFolder, versions


def save_simulation(simulation: Simulation, settings: dict[str, Any], out: Path | None) -> dict[str, str]:
    """`settings` are the arguments of `simulate`. Returns the paths of the folder and its report."""
    profile, waveform = simulation.profile, Path(settings["drive"])
    folder = RunFolder.create(out, profile.name)
    folder.write_table("trace.csv", simulation.to_frame())
    folder.write_table("spikes.csv", pd.DataFrame({"time": simulation.spike_times}))
    folder.write_record(
        {
            "kind": "simulate",
            "name": profile.name,
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "settings": {"title": f"{profile.name} driven with {settings['drive']}"}
            | settings
            | {"duration": simulation.duration},
            "profile": profile.to_dict(),
            "inputs": file_hashes([waveform] if waveform.is_file() else []),
            "versions": versions("numba", "numpy"),
            "results": simulation.summary(),
        }
    )
    return {"folder": str(folder.path), "report": str(write_report(folder))}
