"""Run a simulation, and keep it as a run folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from devsim.analysis.commands import simulate
from devsim.analysis.simulate import simulate_from
from devsim.config.options import with_defaults
from devsim.experiment.document import KEYS, Document
from devsim.files import file_hashes
from devsim.report.page import write_report
from devsim.runs.folder import RunFolder, versions
from devsim.solver.drive import drive_files


def run_simulation(document: Document, out: Path | None) -> dict[str, Any]:
    simulation = simulate_from(document.profile(), document.settings)
    profile, given = simulation.profile, with_defaults(simulate, document.settings).get
    settings = {key: given(key).plain() for key in KEYS["simulate"]}
    drive = settings["drive"] if isinstance(settings["drive"], str) else "a waveform"
    settings |= {
        "title": document.title(
            f"{profile.name} driven with {drive}" if profile.model.needs_drive else profile.name
        ),
        "duration": simulation.duration,
    }
    record = document.record(profile, settings, file_hashes(drive_files(given("drive"))))
    results = simulation.summary() | {"amplitude_unit": profile.model.amplitude_unit}

    folder = RunFolder.create(out, document.name)
    folder.write_columns("trace.csv", simulation.traces)
    folder.write_columns("spikes.csv", {"time": simulation.spike_times})
    if spikes := simulation.device_spike_times:
        longest = max(map(len, spikes.values()))
        padded = {name: np.append(times, [np.nan] * (longest - len(times))) for name, times in spikes.items()}
        folder.write_columns("device_spikes.csv", padded)
    folder.write_record(record | {"versions": versions("llvmlite", "numba", "numpy"), "results": results})
    del simulation  # the report reads the traces back, and they may be large
    return results | {"folder": str(folder.path), "report": str(write_report(folder))}
