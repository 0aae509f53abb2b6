"""Run a training experiment at every combination of the values under `vary`, here or on a cluster."""

from __future__ import annotations

import copy
import itertools
import math
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from devsim.config.field import Field
from devsim.config.ranges import read_values
from devsim.config.units import parse_quantity, si_unit
from devsim.errors import DevsimError, warn_once
from devsim.experiment.document import Document, assign
from devsim.experiment.progress import Progress
from devsim.experiment.training.build import build_tasks, choose_device
from devsim.experiment.training.process_group import ProcessGroup, joined_group
from devsim.experiment.training.selection import results_of, total_epochs, train
from devsim.experiment.training.settings import Experiment, read_experiment
from devsim.experiment.training.trials import TrialRunner
from devsim.report.page import write_report
from devsim.runs.folder import RunFolder, versions
from devsim.sweeps.cluster import on_cluster

_MAX_POINTS = 10_000
_ONE_AT_A_TIME = threading.Lock()  # a worker's threads would share PyTorch's random numbers
_SCORES = ("final_accuracy", "forgetting", "backward_transfer", "forward_transfer")


def run_training_sweep(
    document: Document, out: Path | None, device: str | None, resume: bool, progress: Progress
) -> dict[str, Any] | None:
    given = document.settings.get
    axes = {key: _values(entry) for key, entry in given("vary").mapping().items()}
    if (size := math.prod(map(len, axes.values()))) > _MAX_POINTS:
        raise given("vary").error(f"that makes {size:,} trainings. Write {_MAX_POINTS:,} at most.")
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    experiments = [_at(document, point) for point in points]
    first = experiments[0]
    settings = first.settings() | {
        "vary": {key: [value.plain() for value in values] for key, values in axes.items()}
    }
    record = document.record(first.hardware.neurons, settings, dict(build_tasks(first)[0].hashes))
    record |= {"kind": "train_sweep", "versions": versions("torch", "numba", "numpy")}
    if given("scheduler").value is None:
        choose_device(device)

    with joined_group() as group:
        folder = group.from_leader(lambda: (RunFolder.reopen if resume else RunFolder.begin)(record, out))
        missing = group.from_leader(lambda: [k for k in range(size) if not folder.has(f"points/{k}.json")])
        progress.start(sum(total_epochs(experiments[k]) for k in missing[group.rank :: group.size]))

        def run_here(k: int) -> None:
            folder.write_json(
                f"points/{k}.json", _train(experiments[k], device, folder.path / f"points/{k}", progress)
            )
            shutil.rmtree(folder.path / f"points/{k}", ignore_errors=True)

        if given("scheduler").value is None:
            group.share(missing, run_here)
        elif group.rank == 0:
            jobs = [(k, experiments[k]) for k in missing]
            for (k, experiment), found in on_cluster(given("scheduler").text(), _on_worker, device, jobs):
                folder.write_json(f"points/{k}.json", found)
                progress.advance(f"point {k + 1}", total_epochs(experiment))
    return _finish(folder, record, axes, points) if group.rank == 0 else None


def _values(entry: Field) -> list[Field]:
    if isinstance(entry.value, str) and ":" in entry.value:
        unit = _unit([entry.value.partition(":")[0]])
        return [replace(entry, value=f"{value:.12g} {unit}".strip()) for value in read_values(entry, None)]
    if isinstance(entry.value, str):
        return [replace(entry, value=word.strip()) for word in entry.value.split(",")]
    if not entry.items():
        raise entry.wrong("a list of values, or FROM:TO:COUNT")
    return entry.items()


def _unit(texts: list[Any]) -> str:
    """Return the SI unit that these values are written in, if any is."""
    for text in texts:
        try:
            name = si_unit(re.sub(r"^[-+.\d]+([eE][-+]?\d+)?\s*", "", str(text)))[1]
        except DevsimError:
            continue
        return "" if name == "1" else name
    return ""


def _at(document: Document, point: dict[str, Field]) -> Experiment:
    settings = copy.deepcopy(document.settings)
    for key, value in point.items():
        assign(settings, document.kind, key, copy.deepcopy(value))
    return read_experiment(replace(document, settings=settings))


def _train(experiment: Experiment, device: str | None, folder: Path, progress: Progress) -> dict[str, Any]:
    runner = TrialRunner(
        experiment, build_tasks(experiment), choose_device(device), RunFolder(folder), progress
    )
    results = results_of(runner, train(runner, ProcessGroup()))
    if (folder / "tensorboard").is_dir():
        shutil.copytree(
            folder / "tensorboard", folder.parents[1] / "tensorboard" / folder.name, dirs_exist_ok=True
        )
    return results


def _on_worker(device: str | None, job: tuple[int, Experiment]) -> dict[str, Any]:
    """Workers need share no disk with the run folder."""
    with _ONE_AT_A_TIME, tempfile.TemporaryDirectory() as folder:
        return _train(replace(job[1], tensorboard=False), device, Path(folder), Progress())


def _columns(
    axes: dict[str, list[Field]], points: list[dict[str, Field]]
) -> Iterator[tuple[str, str | None, list[Any]]]:
    """Yield each varied key with its unit (None for text) and its value at each point."""
    for key, values in axes.items():
        written = [point[key].plain() for point in points]
        try:
            numbers = [parse_quantity(value, None) for value in written]
        except DevsimError:
            yield key, None, [str(value) for value in written]
        else:
            texts = [str(value.value) for value in values]
            yield key, "%" if any(text.endswith("%") for text in texts) else _unit(texts), numbers


def _finish(
    folder: RunFolder, record: dict[str, Any], axes: dict[str, list[Field]], points: list[dict[str, Field]]
) -> dict[str, Any]:
    found, columns, rows = (
        [folder.read_json(f"points/{k}.json") for k in range(len(points))],
        list(_columns(axes, points)),
        [],
    )
    for k, results in enumerate(found):
        for method, scores in results["methods"].items():
            row = {key: values[k] for key, _, values in columns} | {
                "method": method,
                "strength": scores["strength"],
            }
            row |= {name + suffix: scores[name + suffix] for name in _SCORES for suffix in ("", "_std")}
            if (check := results["check"]) and check["trial"].startswith(f"{method}-"):
                row |= {
                    "accurate_accuracy": check["accuracy"]["accurate"],
                    "energy": check["energy"]["total"],
                }
            rows.append(row)
    warnings = list(dict.fromkeys(warning for results in found for warning in results["warnings"]))[:5]
    for warning in warnings:
        warn_once(warning)
    summary = {"points": rows, "units": {key: unit for key, unit, _ in columns}, "warnings": warnings}
    summary["settings"] = list(dict.fromkeys(results["setting"] for results in found if results["setting"]))
    folder.write_table("sweep.csv", pd.DataFrame(rows))
    folder.write_record(record | {"results": summary})
    paths = {"table": folder.path / "sweep.csv", "folder": folder.path, "report": write_report(folder)}
    return summary | {name: str(path) for name, path in paths.items()}
