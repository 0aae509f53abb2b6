"""A trial: one network taken through all the tasks, with one method, strength and seed."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import safetensors.torch
import torch

from devsim.errors import DevsimError
from devsim.experiment.network import build_network
from devsim.experiment.parts import build_trainer
from devsim.experiment.progress import Progress
from devsim.experiment.settings import Experiment
from devsim.experiment.team import Team
from devsim.files import replacing
from devsim.learn.ewc import EWC
from devsim.learn.tasks import Task
from devsim.learn.trainer import Hook, Trainer
from devsim.runs.folder import RunFolder

CHECKPOINT_FORMAT = 1


@dataclass
class Trial:
    """Accuracies are indexed [after learning this task][on this task]."""

    method: str
    strength: float | None
    seed: int
    validation: list[list[float]] = field(default_factory=list)
    test: list[list[float]] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)  # epoch by epoch, through all the tasks
    seconds: float = 0.0

    @property
    def name(self) -> str:
        strength = "" if self.strength is None else f"-strength{self.strength!r}".removesuffix(".0")
        return f"{self.method}{strength}-seed{self.seed}"

    @property
    def record(self) -> str:
        return f"trials/{self.name}.json"


class _Log(Hook):
    def __init__(self, trial: Trial, progress: Progress) -> None:
        self.trial, self.progress = trial, progress

    def after_epoch(self, trainer: Trainer, task: Task, loss: float) -> None:
        self.trial.losses.append(loss)
        self.progress.advance(f"{self.trial.name}, {task.name}", 1)


@dataclass
class Bench:
    """Runs trials, or reads those that the folder already holds."""

    experiment: Experiment
    tasks: Sequence[Task]
    device: torch.device
    folder: RunFolder
    progress: Progress

    def complete(self, planned: Sequence[Trial], team: Team) -> dict[str, list[Trial]]:
        """Return the finished trials by method, running those that the folder lacks."""
        missing = team.from_leader(lambda: [trial for trial in planned if not self.folder.has(trial.record)])
        team.share(missing, self._run)
        elsewhere = len(planned) - len(missing[team.rank :: team.size])
        self.progress.advance(
            "finished trials", elsewhere * len(self.tasks) * self.experiment.training.epochs
        )
        finished: dict[str, list[Trial]] = {}
        for trial in planned:
            finished.setdefault(trial.method, []).append(Trial(**self.folder.read_json(trial.record)))
        return finished

    def _run(self, trial: Trial) -> None:
        method, strength, seed = trial.method, trial.strength, trial.seed
        began = time.perf_counter()
        net = build_network(self.experiment, self.tasks, seed, self.device)
        trainer = build_trainer(self.experiment, net, [_Log(trial, self.progress)], seed)
        if strength is not None:
            options: dict[str, Any] = asdict(self.experiment.methods[method]) | {"strength": strength}
            trainer.hooks.append(EWC(net, online=method == "online_ewc", **options))
        for task in self.tasks:
            trainer.fit(task, self.experiment.training.epochs)
            trial.validation.append([trainer.evaluate(each, "validation") for each in self.tasks])
            trial.test.append([trainer.evaluate(each, "test") for each in self.tasks])
        trial.seconds = time.perf_counter() - began
        about = {"format": str(CHECKPOINT_FORMAT), "profile": json.dumps(self.experiment.profile.to_dict())}
        with replacing(self.folder.path / "checkpoints" / f"{trial.name}.safetensors") as scratch:
            scratch.write_bytes(
                safetensors.torch.save(
                    {name: t.cpu().contiguous() for name, t in net.state_dict().items()}, about
                )
            )
        self.folder.write_json(trial.record, asdict(trial))

    def trained(self, trial: Trial) -> Trainer:
        """Return a trainer around the network that `trial` ended with."""
        net = build_network(self.experiment, self.tasks, trial.seed, self.device)
        path = self.folder.path / "checkpoints" / f"{trial.name}.safetensors"
        try:
            net.load_state_dict(safetensors.torch.load(path.read_bytes()))
        except (OSError, safetensors.SafetensorError) as error:
            raise DevsimError(
                f"{path}: cannot be read ({error}). Delete {trial.record} and resume."
            ) from None
        return build_trainer(self.experiment, net, [], trial.seed)
