"""Run a training experiment, and leave its run folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pandas as pd

from devsim.analysis.oscillation_window import window_of
from devsim.errors import warn_once
from devsim.experiment.document import Document
from devsim.experiment.progress import Progress
from devsim.experiment.training.inspection import inspect_network, weight_sizes
from devsim.experiment.training.own_network import as_built
from devsim.experiment.training.process_group import joined_group
from devsim.experiment.training.results import results_of
from devsim.experiment.training.scores import tables
from devsim.experiment.training.selection import total_epochs, train
from devsim.experiment.training.settings import read_experiment
from devsim.experiment.training.tasks import build_tasks
from devsim.experiment.training.torch_device import choose_device
from devsim.experiment.training.trial_network import network_of
from devsim.experiment.training.trials import TrialRunner
from devsim.report.page import write_report
from devsim.runs.folder import RunFolder, versions
from devsim.sweeps.resumable import ProcessGroup


def run_training(
    document: Document, out: Path | None, device_name: str | None, resume: bool, progress: Progress
) -> dict[str, Any] | None:
    """Return the results; None in all but the leader of the processes that torchrun starts."""
    with joined_group() as group:
        return _run(document, out, device_name, resume, progress, group)


def _run(
    document: Document,
    out: Path | None,
    device_name: str | None,
    resume: bool,
    progress: Progress,
    group: ProcessGroup,
) -> dict[str, Any] | None:
    experiment = read_experiment(document)
    device, tasks = choose_device(device_name), build_tasks(experiment)
    experiment = as_built(experiment, tasks, device)
    hardware = experiment.hardware
    # What is wrong should show before a folder is made.
    initial = weight_sizes(net := network_of(experiment, tasks, experiment.seeds[0], device))
    experiment.own.hooks_for(net)
    profile = hardware.neurons if experiment.has_neurons else None
    record = document.record(profile, experiment.settings(), dict(tasks[0].hashes)) | {
        "data_credit": tasks[0].credit,
        "tasks": [
            {"name": t.name, "train": len(t.train), "validation": len(t.validation), "test": len(t.test)}
            for t in tasks
        ],
        "sequences": tasks[0].sequential,
        "device": str(device),
        "versions": versions("torch", "numba", "numpy"),
    }
    folder = group.from_leader(lambda: (RunFolder.reopen if resume else RunFolder.begin)(record, out))
    if group.rank == 0:
        progress.start(total_epochs(experiment))
    outcome = train(runner := TrialRunner(experiment, tasks, device, folder, progress), group)
    if group.rank != 0:
        return None

    results = results_of(runner, outcome)
    for name, table in tables(outcome.candidates, outcome.chosen, experiment.training.epochs).items():
        folder.write_table(name, table)
    if results["check"]:
        folder.write_table("energy.csv", pd.DataFrame(results["check"]["layers"]))
    inside = inspect_network(runner.trained(outcome.best), tasks[-1], folder) if profile else {}
    inside["network"] = None if experiment.own.network is None else repr(net)
    results["backend"] = inside.pop("backend", None)
    results["warnings"] += filter(None, [inside.pop("diagnosis", None)])
    for warning in results["warnings"]:
        warn_once(warning)
    window = window_of(hardware.neurons)
    inside |= {"trial": outcome.best.name, "method": outcome.best.method, "chosen": hardware.chosen}
    inside |= {"initial_weights": initial, "window": window and [window.onset, window.latch]}
    folder.write_record(record | {"results": results, "inspected": inside})
    return results | {"folder": str(folder.path), "report": str(write_report(folder))}
