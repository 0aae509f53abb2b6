"""Accuracy, time and peak memory of each way to take the gradient, on one task."""

from __future__ import annotations

import torch

from devsim.data.tasks import Task
from devsim.experiment.document import load_document
from devsim.experiment.training.network import build_network
from devsim.experiment.training.settings import read_experiment
from devsim.experiment.training.tasks import build_tasks
from devsim.experiment.training.trainer import build_trainer
from devsim.learn.trainer import Trainer
from experiments.benchmarks.measure import Target, print_table
from experiments.benchmarks.peak import in_new_process, measured

TASK = ["tasks.count=1", "network.steps=200", "training.epochs=5"]
TASK += ["profile=vo2_rc", "network.reset_grad=surrogate", "training.learning_rate=5e-3"]
WAYS = {
    "full": [],
    "chunked, 16 steps": ["network.chunk=16"],
    "truncated, 16 steps": ["training.gradient=truncated", "training.window=16"],
    "eligibility traces": ["training.gradient=eligibility"],
}


def train(changes: list[str]) -> dict[str, float]:
    def prepared(*more: str) -> tuple[Trainer, Task, int]:
        experiment = read_experiment(load_document("permuted_digits", [*TASK, *changes, *more]))
        [task] = build_tasks(experiment)
        net = build_network(experiment, [task], 0, torch.device("cpu"))
        return build_trainer(experiment, net, [], 0), task, experiment.training.epochs

    small, task, _ = prepared("network.steps=20", "data.limit=2")
    small.fit(task)
    trainer, task, epochs = prepared()
    return measured(lambda: trainer.fit(task, epochs)) | {"accuracy": trainer.evaluate(task)}


def run() -> list[Target]:
    found = {name: in_new_process(train, changes) for name, changes in WAYS.items()}
    rows = [
        (name, f"{r['accuracy']:.1%}", f"{r['seconds']:.1f}", f"{r['megabytes']:.0f}")
        for name, r in found.items()
    ]
    print_table(("gradient", "test accuracy", "seconds", "peak, MB"), rows)
    return []
