"""Run a continual-learning experiment, and leave its run folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from devsim.compiler.step_size import coarse_step_advice
from devsim.errors import warn_once
from devsim.experiment.document import Document
from devsim.experiment.inspection import inspect_network
from devsim.experiment.network import build_network
from devsim.experiment.parts import build_tasks, choose_device
from devsim.experiment.progress import Progress
from devsim.experiment.settings import Experiment, read_experiment
from devsim.experiment.team import Team, joined_team
from devsim.experiment.trials import Bench, Trial
from devsim.report.page import write_report
from devsim.runs.folder import RunFolder, versions


def run_training(
    document: Document, out: Path | None, device_name: str | None, resume: bool, progress: Progress
) -> dict[str, Any] | None:
    """Return the results; None in all but the leader of the processes that torchrun starts."""
    with joined_team() as team:
        return _run(document, out, device_name, resume, progress, team)


def _total_epochs(experiment: Experiment) -> int:
    trials = sum(max(len(m.strength), 1) + len(experiment.seeds) - 1 for m in experiment.methods.values())
    return trials * experiment.tasks.count * experiment.training.epochs


def _run(
    document: Document,
    out: Path | None,
    device_name: str | None,
    resume: bool,
    progress: Progress,
    team: Team,
) -> dict[str, Any] | None:
    experiment = read_experiment(document)
    device, tasks = choose_device(device_name), build_tasks(experiment)
    build_network(experiment, tasks, 0, device)  # what is wrong should show before a folder is made
    record = document.record(experiment.profile, experiment.settings(), dict(tasks[0].hashes)) | {
        "data_credit": tasks[0].credit,
        "tasks": [
            {"name": t.name, "train": len(t.train), "validation": len(t.validation), "test": len(t.test)}
            for t in tasks
        ],
        "device": str(device),
        "versions": versions("torch", "numba", "numpy"),
    }
    folder = team.from_leader(lambda: (RunFolder.reopen if resume else RunFolder.begin)(record, out))
    if team.rank == 0:
        progress.start(_total_epochs(experiment))
    bench = Bench(experiment, tasks, device, folder, progress)
    methods, (first_seed, *other_seeds) = experiment.methods, experiment.seeds
    # The strength is chosen on the first seed's validation samples; the test samples have no say.
    candidates = bench.complete(
        [
            Trial(name, strength, first_seed)
            for name, m in methods.items()
            for strength in m.strength or [None]
        ],
        team,
    )
    best = {name: max(trials, key=_validation_score) for name, trials in candidates.items()}
    repeats = bench.complete(
        [Trial(name, best[name].strength, seed) for name in methods for seed in other_seeds], team
    )
    if team.rank != 0:
        return None

    chosen = {name: [best[name], *repeats.get(name, [])] for name in methods}
    notes = [coarse_step_advice(experiment.profile, experiment.profile.parameters)]
    for name, method in methods.items():
        if len(method.strength) > 1 and best[name].strength in (min(method.strength), max(method.strength)):
            notes.append(
                f"The best {name} strength, {best[name].strength:g}, is at the end of those tried. Try beyond it."
            )
    _write_tables(folder, candidates, chosen, experiment.training.epochs)
    shown = list(chosen.values())[-1][0]
    inside = inspect_network(bench.trained(shown), tasks[-1], folder)
    warnings = [note for note in (*notes, inside.pop("diagnosis")) if note]
    for warning in warnings:
        warn_once(warning)
    results = {
        "backend": inside.pop("backend"),
        "methods": {name: _summary(trials) for name, trials in chosen.items()},
        "warnings": warnings,
    }
    folder.write_record(record | {"results": results, "inspected": {"trial": shown.name, **inside}})
    return results | {"folder": str(folder.path), "report": str(write_report(folder))}


def _validation_score(trial: Trial) -> float:
    return float(np.mean(trial.validation[-1]))


def _summary(trials: list[Trial]) -> dict[str, Any]:
    matrices = np.array([trial.test for trial in trials])
    final = matrices[:, -1].mean(1)
    # How far each earlier task has fallen from the best it reached once learned.
    drops = [
        matrices[:, task:-1, task].max(1) - matrices[:, -1, task] for task in range(matrices.shape[1] - 1)
    ]
    return {
        "final_accuracy": float(final.mean()),
        "final_accuracy_std": float(final.std(ddof=1)) if len(trials) > 1 else None,
        "forgetting": float(np.mean(drops)) if drops else 0.0,
        "accuracy_matrix": matrices.mean(0).tolist(),
        "strength": trials[0].strength,
        "seconds": float(np.mean([trial.seconds for trial in trials])),
    }


def _write_tables(
    folder: RunFolder, candidates: dict[str, list[Trial]], chosen: dict[str, list[Trial]], epochs: int
) -> None:
    reported = [trial for trials in chosen.values() for trial in trials]
    tables = {
        "accuracy.csv": (
            ["method", "seed", "after_task", "task", "accuracy"],
            [
                (t.method, t.seed, i + 1, j + 1, value)
                for t in reported
                for (i, j), value in np.ndenumerate(t.test)
            ],
        ),
        "training.csv": (
            ["method", "seed", "task", "epoch", "loss"],
            [
                (t.method, t.seed, n // epochs + 1, n % epochs + 1, loss)
                for t in reported
                for n, loss in enumerate(t.losses)
            ],
        ),
        "selection.csv": (
            ["method", "strength", "validation_accuracy"],
            [
                (t.method, t.strength, _validation_score(t))
                for ts in candidates.values()
                if len(ts) > 1
                for t in ts
            ],
        ),
    }
    for name, (columns, rows) in tables.items():
        folder.write_table(name, pd.DataFrame(rows, columns=columns))
