"""Load an experiment's data, and make its stream of tasks."""

from __future__ import annotations

from dataclasses import replace

from devsim.data import datasets as data
from devsim.data.tasks import Task, permuted, split
from devsim.experiment.training.settings import Experiment


def build_tasks(experiment: Experiment) -> list[Task]:
    source, stream = experiment.data, experiment.tasks
    with experiment.document.get("data").blame():
        loaded = data.load(source.name, source.folder)
    make = permuted if stream.kind == "permuted" else split
    with experiment.document.get("tasks").blame():
        tasks = make(loaded, stream.count, stream.setting)
    return [replace(task, train=task.train.take(slice(source.limit))) for task in tasks]
