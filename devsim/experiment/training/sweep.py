"""Run a training experiment at every combination of the values under `vary`, here or on a cluster."""

from __future__ import annotations

import itertools
import shutil
import tempfile
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from devsim.errors import warn_once
from devsim.experiment.document import Document
from devsim.experiment.progress import Progress
from devsim.experiment.training.axes import Axis, experiment_at, read_axes
from devsim.experiment.training.own_network import as_built
from devsim.experiment.training.process_group import joined_group
from devsim.experiment.training.results import results_of
from devsim.experiment.training.selection import total_epochs, train
from devsim.experiment.training.settings import Experiment
from devsim.experiment.training.tasks import build_tasks
from devsim.experiment.training.torch_device import choose_device
from devsim.experiment.training.trial_network import network_of
from devsim.experiment.training.trials import TrialRunner
from devsim.report.page import write_report
from devsim.runs.folder import RunFolder, versions
from devsim.sweeps.cluster import on_cluster
from devsim.sweeps.parts import Parts
from devsim.sweeps.resumable import ALONE, in_turn, resumable_map

_Point = tuple[int, Experiment]  # with its number
_ONE_AT_A_TIME = threading.Lock()  # a worker's threads would share PyTorch's random numbers
_SCORES = ("final_accuracy", "forgetting", "backward_transfer", "forward_transfer")


def run_training_sweep(
    document: Document, out: Path | None, device: str | None, resume: bool, progress: Progress
) -> dict[str, Any] | None:
    given = document.settings.get
    axes = read_axes(document)
    combinations = itertools.product(*(axis.values for axis in axes.values()))
    experiments = [experiment_at(document, dict(zip(axes, values, strict=True))) for values in combinations]
    tasks = build_tasks(experiments[0])
    first = as_built(experiments[0], tasks, torch.device("cpu"))
    settings = first.settings() | {
        "vary": {key: [value.plain() for value in axis.values] for key, axis in axes.items()}
    }
    record = document.record(
        first.hardware.neurons if first.has_neurons else None, settings, dict(tasks[0].hashes)
    )
    record |= {"kind": "train_sweep", "versions": versions("torch", "numba", "numpy")}
    if here := given("scheduler").value is None:
        network_of(
            first, tasks, first.seeds[0], choose_device(device)
        )  # what is wrong shows before a folder is made

    with joined_group() as group:
        folder = group.from_leader(lambda: (RunFolder.reopen if resume else RunFolder.begin)(record, out))
        if not here and group.rank != 0:
            return None
        if here:
            execute = partial(in_turn, partial(_train_here, folder, device, progress))
        else:
            execute = partial(
                on_cluster, partial(_train_on_worker, device), address=given("scheduler").text()
            )
        if group.rank == 0:
            progress.start(sum(map(total_epochs, experiments)))
        found, points = {}, list(enumerate(experiments))
        for (k, experiment), results, fresh in resumable_map(
            execute, points, _Points(folder), group if here else ALONE
        ):
            found[k] = results
            folder.remove_tree(f"points/{k}")
            if not (fresh and here):
                progress.advance(f"point {k + 1}", total_epochs(experiment))
    return _finish(folder, record, axes, [found[k] for k, _ in points]) if group.rank == 0 else None


class _Points(Parts[_Point, dict[str, Any]]):
    def files(self, job: _Point) -> list[str]:
        return [f"points/{job[0]}.json"]

    def write(self, job: _Point, result: dict[str, Any]) -> None:
        self.folder.write_json(self.files(job)[0], result)

    def read(self, job: _Point) -> dict[str, Any]:
        return self.folder.read_json(self.files(job)[0])


def _train(
    experiment: Experiment, device: str | None, folder: RunFolder, progress: Progress
) -> dict[str, Any]:
    tasks, chosen = build_tasks(experiment), choose_device(device)
    runner = TrialRunner(as_built(experiment, tasks, chosen), tasks, chosen, folder, progress)
    return results_of(runner, train(runner, ALONE))


def _train_here(folder: RunFolder, device: str | None, progress: Progress, point: _Point) -> dict[str, Any]:
    k, experiment = point
    own = folder.subfolder(f"points/{k}")
    results = _train(experiment, device, own, progress)
    if (own.path / "tensorboard").is_dir():
        shutil.copytree(own.path / "tensorboard", folder.path / f"tensorboard/{k}", dirs_exist_ok=True)
    return results


def _train_on_worker(device: str | None, point: _Point) -> dict[str, Any]:
    """Workers need share no disk with the run folder."""
    with _ONE_AT_A_TIME, tempfile.TemporaryDirectory() as scratch:
        return _train(replace(point[1], tensorboard=False), device, RunFolder(scratch), Progress())


def _finish(
    folder: RunFolder, record: dict[str, Any], axes: dict[str, Axis], found: list[dict[str, Any]]
) -> dict[str, Any]:
    units, columns = zip(*(axis.column() for axis in axes.values()), strict=True)
    rows = []
    for values, results in zip(itertools.product(*columns), found, strict=True):
        for method, scores in results["methods"].items():
            row = dict(zip(axes, values, strict=True)) | {"method": method, "strength": scores["strength"]}
            row |= {name + suffix: scores[name + suffix] for name in _SCORES for suffix in ("", "_std")}
            if scores.get("cells"):
                row |= {name: scores[name] for name in ("writes", "write_energy", "failed_cells")}
            if (check := results["check"]) and check["trial"].startswith(f"{method}-"):
                row |= {
                    "accurate_accuracy": check["accuracy"]["accurate"],
                    "energy": check["energy"]["total"],
                }
                row |= {key: check.get(key) for key in ("reverse_biased", "mean_power", "peak_current")}
            for name, control in (results.get("controls") or {}).items():
                row |= {f"{name}_accuracy": control["final_accuracy"]} if control["method"] == method else {}
            rows.append(row)
    # That the dynamics add nothing at a poor point is no news.
    best = max(found, key=lambda results: max(each["final_accuracy"] for each in results["methods"].values()))
    others = [text for results in found for text in results["warnings"] if text != results.get("finding")]
    warnings = list(dict.fromkeys([*best["warnings"], *others]))[:5]
    for warning in warnings:
        warn_once(warning)
    summary = {"points": rows, "units": dict(zip(axes, units, strict=True)), "warnings": warnings}
    summary["settings"] = list(dict.fromkeys(results["setting"] for results in found if results["setting"]))
    folder.write_table("sweep.csv", pd.DataFrame(rows))
    folder.write_record(record | {"results": summary})
    paths = {"table": folder.path / "sweep.csv", "folder": folder.path, "report": write_report(folder)}
    return summary | {name: str(path) for name, path in paths.items()}
