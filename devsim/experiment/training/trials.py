"""A trial: one network taken through all the tasks, with one method, strength and seed."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from devsim.data.tasks import Task
from devsim.experiment.progress import Progress
from devsim.experiment.training.settings import Experiment
from devsim.experiment.training.trainer import build_trainer, only_classes_of
from devsim.experiment.training.trial_network import network_of
from devsim.export.checkpoint import read_tensors, write_network, write_tensors
from devsim.learn.tensorboard import TensorBoard
from devsim.learn.trainer import Hook, Trainer
from devsim.nn.writes import writes
from devsim.runs.folder import RunFolder
from devsim.sweeps.parts import Parts
from devsim.sweeps.resumable import ProcessGroup, in_turn, resumable_map


@dataclass
class Trial:
    """Accuracies are indexed [after learning this task][on this task]."""

    method: str
    strength: float | None
    seed: int
    validation: list[list[float]] = field(default_factory=list)
    test: list[list[float]] = field(default_factory=list)
    untrained: list[float] = field(default_factory=list)  # test accuracy on each task at the start
    losses: list[float] = field(default_factory=list)  # epoch by epoch, through all the tasks
    batches: int = 0
    seconds: float = 0.0
    writes: dict[str, Any] | None = None  # to its pulsed cells, at the end

    @property
    def name(self) -> str:
        strength = "" if self.strength is None else f"-strength{self.strength!r}".removesuffix(".0")
        return f"{self.method}{strength}-seed{self.seed}"

    @property
    def record(self) -> str:
        return f"trials/{self.name}.json"

    @property
    def checkpoint(self) -> str:
        return f"checkpoints/{self.name}.safetensors"


_State = tuple[Trial, dict[str, Tensor]]  # a trial so far, and the tensors of its network and method


class _Finished(Parts[Trial, Trial]):
    """The trial itself has written its checkpoint."""

    def files(self, job: Trial) -> list[str]:
        return [job.record, job.checkpoint]

    def write(self, job: Trial, result: Trial) -> None:
        self.folder.write_json(job.record, asdict(result))

    def read(self, job: Trial) -> Trial:
        return Trial(**self.folder.read_json(job.record))


class _BetweenTasks(Parts[Trial, _State]):
    def files(self, job: Trial) -> list[str]:
        return [f"trials/{job.name}.safetensors"]

    def write(self, job: Trial, result: _State) -> None:
        trial, tensors = result
        write_tensors(self.folder.path / self.files(job)[0], tensors, {"trial": asdict(trial)})

    def read(self, job: Trial) -> _State:
        tensors, about = read_tensors(self.folder.path / self.files(job)[0])
        return Trial(**about["trial"]), tensors


class _Log(Hook):
    def __init__(self, trial: Trial, progress: Progress) -> None:
        self.trial, self.progress = trial, progress

    def after_step(self, trainer: Trainer, task: Task, loss: float) -> None:
        self.trial.batches += 1

    def after_epoch(self, trainer: Trainer, task: Task, loss: float) -> None:
        self.trial.losses.append(loss)
        self.progress.advance(f"{self.trial.name}, {task.name}", 1)


@dataclass
class TrialRunner:
    """Runs trials, or reads those that the folder already holds."""

    experiment: Experiment
    tasks: Sequence[Task]
    device: torch.device
    folder: RunFolder
    progress: Progress

    def complete(self, planned: Sequence[Trial], group: ProcessGroup) -> dict[str, list[Trial]]:
        """Return the finished trials by method, running those that the folder lacks."""
        done = {}
        for job, trial, fresh in resumable_map(
            partial(in_turn, self._run), planned, _Finished(self.folder), group
        ):
            done[job.name] = trial
            _BetweenTasks(self.folder).discard(job)
            if not fresh:
                self.progress.advance("finished trials", len(self.tasks) * self.experiment.training.epochs)
        by_method: dict[str, list[Trial]] = {}
        for job in planned:
            by_method.setdefault(job.method, []).append(done[job.name])
        return by_method

    def _run(self, trial: Trial) -> Trial:
        experiment, tasks = self.experiment, self.tasks
        net = chip = network_of(experiment, tasks, trial.seed, self.device)
        if not experiment.training.defect_aware:
            net = network_of(
                replace(experiment, hardware=experiment.hardware.ideal()), tasks, trial.seed, self.device
            )
        method = experiment.methods[trial.method].hook(net, trial.strength)
        tester, states = build_trainer(experiment, chip, [], trial.seed), _BetweenTasks(self.folder)

        def accuracies(part: str) -> list[float]:
            if chip is not net:
                chip.load_state_dict(dict(net.named_parameters()), strict=False)
            return [tester.evaluate(each, part) for each in tasks]

        if states.holds(trial):
            trial = self._restore(states.read(trial), tester, net, method)
        else:
            trial.untrained = accuracies("test") if len(tasks) > 1 else []
        hooks = [_Log(trial, self.progress), method, *experiment.own.hooks_for(net)]
        board = experiment.tensorboard and TensorBoard(
            self.folder.path / "tensorboard" / trial.name, trial.batches
        )
        trainer = build_trainer(experiment, net, [*hooks, board] if board else hooks, trial.seed)
        for index in range(len(trial.test), len(tasks)):
            began = time.perf_counter()
            # Each task has seeds of its own, so that a resumed run draws what an unbroken one would.
            torch.manual_seed(trial.seed * 1000 + index)
            trainer.generator.manual_seed(trial.seed * 1000 + index)
            with only_classes_of(
                tasks[: index + 1], *({net, chip} if experiment.training.seen_classes else ())
            ):
                trainer.fit(tasks[index], experiment.training.epochs)
                trial.validation.append(accuracies("validation"))
                trial.test.append(accuracies("test"))
            trial.seconds += time.perf_counter() - began
            if board:
                board.writer.add_scalar(
                    "test_accuracy_so_far", sum(trial.test[-1][: index + 1]) / (index + 1), board.step
                )
                board.writer.close()
            if index + 1 < len(tasks):
                held = method.state_dict() if hasattr(method, "state_dict") else {}
                tensors = {
                    f"{part}.{k}": v
                    for part, d in (("net", net.state_dict()), ("method", held))
                    for k, v in d.items()
                }
                states.store(trial, (trial, tensors))
        trial.writes = counted if (counted := writes(chip))["cells"] else None
        write_network(chip, self.folder.path / trial.checkpoint, input_shape=tasks[0].train.x.shape[1:])
        return trial

    def _restore(self, state: _State, trainer: Trainer, net: nn.Module, method: Hook) -> Trial:
        trial, tensors = state
        parts = {
            p: {k.removeprefix(p): v for k, v in tensors.items() if k.startswith(p)}
            for p in ("net.", "method.")
        }
        net.load_state_dict(parts["net."])
        if hasattr(method, "load_state_dict"):
            method.load_state_dict(parts["method."])
        else:
            for task in self.tasks[: len(trial.test)]:
                method.after_task(trainer, task)
        self.progress.advance("finished tasks", len(trial.losses))
        return trial

    def trained(self, trial: Trial) -> Trainer:
        """Return a trainer around the network that `trial` ended with."""
        net = network_of(self.experiment, self.tasks, trial.seed, self.device)
        # Not load_network, which wants the very same profile: a resumed run's may differ in its last digits.
        net.load_state_dict(read_tensors(self.folder.path / trial.checkpoint)[0])
        return build_trainer(self.experiment, net, [], trial.seed)
