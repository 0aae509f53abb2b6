"""Load an experiment's data, and make its stream of tasks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from devsim.data import datasets as data
from devsim.data.tasks import Task, permuted, split
from devsim.experiment.training.settings import Experiment

_COLOURS = 3  # more channels than an image has may be frames


def build_tasks(experiment: Experiment) -> list[Task]:
    """Return the user's own tasks, or else those that the experiment makes, with `data.limit` applied."""
    tasks = experiment.own.stream or _made_tasks(experiment)
    return [replace(task, train=task.train.take(slice(experiment.data.limit))) for task in tasks]


def _made_tasks(experiment: Experiment) -> list[Task]:
    source, stream, own = experiment.data, experiment.tasks, experiment.own.data
    with experiment.document.get("data").blame():
        if own is None:
            loaded = data.load(source.name, source.folder, time_axis=source.time_axis)
        else:
            loaded = data.as_task(own, time_axis=source.time_axis)
    make = permuted if stream.kind == "permuted" else split
    with experiment.document.get("tasks").blame():
        return make(loaded, stream.count, stream.setting)


def with_steps(experiment: Experiment, tasks: Sequence[Task]) -> Experiment:
    """Return it with as many steps as its sequences have. For static samples nothing changes."""
    if (steps := tasks[0].steps) is None:
        return experiment
    given = experiment.document.get("network").get
    if given("steps").value is not None and given("steps").integer() != steps:
        raise given("steps").error(
            f"got {given('steps').integer()}, but the data's sequences have {steps} steps. Leave it out."
        )
    if experiment.network.encoder != "direct":
        raise given("encoder").error(
            "an encoder makes steps from a static input, but sequences have their own. Leave it out."
        )
    return replace(experiment, network=replace(experiment.network, steps=steps))


def flattening_warning(experiment: Experiment, tasks: Sequence[Task]) -> str | None:
    """Return a warning if the experiment's network takes as static what may be sequences."""
    images = experiment.network.channels and tasks[0].train.x.shape[1] <= _COLOURS
    return None if images else tasks[0].flattening_warning()
