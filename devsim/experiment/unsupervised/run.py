"""Run an unsupervised experiment, and leave its run folder."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from devsim.analysis.time_step import step_advice
from devsim.data import datasets
from devsim.data.tasks import Task
from devsim.errors import DevsimError, warn_once
from devsim.experiment.document import Document
from devsim.experiment.progress import Progress
from devsim.experiment.training.accurate_check import accurate_check, check_warnings
from devsim.experiment.training.torch_device import choose_device
from devsim.experiment.unsupervised.network import Learner, WinnerTakeAll
from devsim.experiment.unsupervised.settings import Experiment, read_experiment
from devsim.learn.trainer import Trainer
from devsim.nn.synapses import Synapses
from devsim.nn.writes import writes
from devsim.report.page import write_report
from devsim.runs.folder import RunFolder, versions

_POINTS = 6  # of a learning curve, after its start
_NOTABLE = 0.05  # a difference in accuracy, or a share of silent samples


@dataclass(frozen=True)
class _Trial:
    net: WinnerTakeAll
    rates: Tensor  # of each neuron for each class, on the training samples
    curve: list[dict[str, Any]]
    accuracy: float
    silent: float  # the share of test samples for which no named neuron fires


@torch.no_grad()
def run_unsupervised(
    document: Document, out: Path | None, device_name: str | None, progress: Progress
) -> dict[str, Any]:
    experiment, device = read_experiment(document), choose_device(device_name)
    task, profile = _task(experiment), experiment.hardware.neurons
    with experiment.document.get("profile").blame():  # what is wrong should show before a folder is made
        WinnerTakeAll(experiment, task.train, task.classes, experiment.seeds[0])
    record = document.record(profile, experiment.settings(), dict(task.hashes)) | {
        "data_credit": task.credit,
        "samples": {part: len(getattr(task, part)) for part in ("train", "validation", "test")},
        "sample_shape": list(task.train.x.shape[1:]),
        "device": str(device),
        "versions": versions("torch", "numba", "numpy"),
    }
    folder = RunFolder.create(out, document.name)
    progress.start(2 * len(experiment.seeds) * experiment.training.epochs)
    learned, untrained = (
        [_trial(experiment, task, seed, plastic, device, progress) for seed in experiment.seeds]
        for plastic in (True, False)
    )
    first, costs = learned[0].net, pd.DataFrame([writes(trial.net) for trial in learned])
    results = _scores(learned) | {"untrained": _scores(untrained)}
    for key in ("writes", "most_writes", "write_energy", "failed_cells"):
        results[key] = float(costs[key].mean()) if costs.cells.all() and costs[key].notna().all() else None
    results["step"] = {
        name: getattr(profile, name)
        for name in ("dt", "substeps", "input_scale", "input_offset", "drive_range")
    }
    warnings = [step_advice(profile, profile.parameters), task.flattening_warning(), *_doubts(results)]
    results["check"] = None
    if experiment.check:
        try:
            results["check"] = accurate_check(
                Trainer(first), [task], experiment.check, experiment.network.steps
            )
        except DevsimError as error:
            warnings.append(
                f"The accurate solver could not run the network, so there is no energy either: {error}"
            )
    warnings += check_warnings(results["check"], profile) if results["check"] else []
    results["warnings"] = [warning for warning in warnings if warning]
    for warning in results["warnings"]:
        warn_once(warning)

    held = first.linear.effective_weight() if isinstance(first.linear, Synapses) else first.linear.weight
    neurons = pd.DataFrame(learned[0].rates.cpu().numpy()).add_prefix("spikes_for_class_")
    folder.write_table(
        "neurons.csv", pd.DataFrame({"class": first.names.cpu(), "bias": first.bias.cpu()}).join(neurons)
    )
    folder.write_table("weights.csv", pd.DataFrame(held.cpu().numpy()).add_prefix("input_"))
    folder.write_table(
        "accuracy.csv", pd.DataFrame([row for each in learned + untrained for row in each.curve])
    )
    folder.write_record(record | {"results": results})
    return results | {"folder": str(folder.path), "report": str(write_report(folder))}


def _task(experiment: Experiment) -> Task:
    source, place = experiment.data, experiment.document.get("data")
    with place.blame():
        task = datasets.load(source.name, source.folder, time_axis=source.time_axis)
    if task.steps is not None:
        raise place.error(
            "this kind of experiment makes its own spikes from static samples. Leave time_axis out."
        )
    low, high = torch.cat(
        [torch.stack(part.x.aminmax()) for part in (task.train, task.validation, task.test)]
    ).aminmax()
    if low < 0 or high > 1:
        raise place.error(
            f"got values from {low:g} to {high:g}, but each is a chance of a spike. Scale them to 0 to 1."
        )
    return replace(task, train=task.train.take(slice(source.limit)))


def _trial(
    experiment: Experiment, task: Task, seed: int, plastic: bool, device: torch.device, progress: Progress
) -> _Trial:
    net = WinnerTakeAll(experiment, task.train, task.classes, seed).to(device)
    learner, tester, training = Learner(net, experiment, plastic), Trainer(net), experiment.training
    order, curve, weights = torch.Generator().manual_seed(seed), [], "STDP" if plastic else "untrained"
    for epoch in range(training.epochs + 1):
        if epoch:
            for x, _ in task.train.batches(training.batch_size, order):
                learner.step(x)
            progress.advance(f"{weights}, seed {seed}", 1)
        if epoch == training.epochs or epoch % -(-training.epochs // _POINTS) == 0:
            rates = net.name_neurons(task.train)
            accuracy = tester.evaluate(task, "validation")
            curve.append({"weights": weights, "seed": seed, "epoch": epoch, "validation_accuracy": accuracy})
    answers = torch.cat([net(x).argmax(1).cpu() for x, _ in task.test.batches(tester.batch_size)])
    right, silent = ((answers == other).double().mean().item() for other in (task.test.y, task.classes))
    return _Trial(net, rates, curve, right, silent)


def _scores(trials: list[_Trial]) -> dict[str, Any]:
    accuracies = [trial.accuracy for trial in trials]
    return {
        "accuracy": statistics.fmean(accuracies),
        "accuracy_std": statistics.stdev(accuracies) if len(trials) > 1 else None,
        "silent": statistics.fmean(trial.silent for trial in trials),
    }


def _doubts(results: dict[str, Any]) -> list[str]:
    doubts, control = [], results["untrained"]["accuracy"]
    if results["accuracy"] - control < _NOTABLE:
        doubts.append(
            f"STDP adds little or nothing: {results['accuracy']:.1%}, where untrained weights give {control:.1%}. "
            "Try a shorter dt, so that a first spike takes ten steps or more; or more epochs, or other amplitudes."
        )
    if results["silent"] > 2 * _NOTABLE:
        doubts.append(
            f"No named neuron fires for {results['silent']:.0%} of the test samples, which count as wrong. "
            "Raise training.winners or network.steps."
        )
    return doubts
