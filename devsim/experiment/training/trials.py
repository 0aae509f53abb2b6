"""A trial: one network taken through all the tasks, with one method, strength and seed."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import torch
from torch import nn

from devsim.data.tasks import Task
from devsim.experiment.progress import Progress
from devsim.experiment.training.build import build_trainer
from devsim.experiment.training.network import build_network
from devsim.experiment.training.process_group import ProcessGroup
from devsim.experiment.training.settings import Experiment
from devsim.export.checkpoint import load_network, read_tensors, write_network, write_tensors
from devsim.learn.anchors import Anchors
from devsim.learn.tensorboard import TensorBoard
from devsim.learn.trainer import Hook, Trainer
from devsim.runs.folder import RunFolder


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
        missing = group.from_leader(lambda: [trial for trial in planned if not self.folder.has(trial.record)])
        group.share(missing, self._run)
        elsewhere = len(planned) - len(missing[group.rank :: group.size])
        self.progress.advance(
            "finished trials", elsewhere * len(self.tasks) * self.experiment.training.epochs
        )
        finished: dict[str, list[Trial]] = {}
        for trial in planned:
            finished.setdefault(trial.method, []).append(Trial(**self.folder.read_json(trial.record)))
        return finished

    def _run(self, trial: Trial) -> None:
        experiment, tasks = self.experiment, self.tasks
        net = chip = build_network(experiment, tasks, trial.seed, self.device)
        if not experiment.training.defect_aware:
            net = build_network(
                replace(experiment, hardware=experiment.hardware.ideal()), tasks, trial.seed, self.device
            )
        method = experiment.methods[trial.method].hook(net, trial.strength)
        tester, state = (
            build_trainer(experiment, chip, [], trial.seed),
            self.folder.path / f"trials/{trial.name}.safetensors",
        )

        def accuracies(part: str) -> list[float]:
            if chip is not net:
                chip.load_state_dict(dict(net.named_parameters()), strict=False)
            return [tester.evaluate(each, part) for each in tasks]

        if state.exists():
            trial = self._restore(state, tester, net, method)
        else:
            trial.untrained = accuracies("test") if len(tasks) > 1 else []
        hooks = [_Log(trial, self.progress), method]
        board = experiment.tensorboard and TensorBoard(
            self.folder.path / "tensorboard" / trial.name, trial.batches
        )
        trainer = build_trainer(experiment, net, [*hooks, board] if board else hooks, trial.seed)
        for index in range(len(trial.test), len(tasks)):
            began = time.perf_counter()
            # Each task has seeds of its own, so that a resumed run draws what an unbroken one would.
            torch.manual_seed(trial.seed * 1000 + index)
            trainer.generator.manual_seed(trial.seed * 1000 + index)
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
                held = method.state_dict() if isinstance(method, Anchors) else {}
                tensors = {
                    f"{part}.{k}": v
                    for part, d in (("net", net.state_dict()), ("method", held))
                    for k, v in d.items()
                }
                write_tensors(state, tensors, {"trial": asdict(trial)})
        write_network(chip, self.folder.path / trial.checkpoint, input_shape=tasks[0].train.x.shape[1:])
        self.folder.write_json(trial.record, asdict(trial))
        state.unlink(missing_ok=True)

    def _restore(self, state: Path, trainer: Trainer, net: nn.Module, method: Hook) -> Trial:
        tensors, about = read_tensors(state)
        trial = Trial(**about["trial"])
        parts = {
            p: {k.removeprefix(p): v for k, v in tensors.items() if k.startswith(p)}
            for p in ("net.", "method.")
        }
        net.load_state_dict(parts["net."])
        if isinstance(method, Anchors):
            method.load_state_dict(parts["method."])
        else:
            for task in self.tasks[: len(trial.test)]:
                method.after_task(trainer, task)
        self.progress.advance("finished tasks", len(trial.losses))
        return trial

    def trained(self, trial: Trial) -> Trainer:
        """Return a trainer around the network that `trial` ended with."""
        net = build_network(self.experiment, self.tasks, trial.seed, self.device)
        return build_trainer(
            self.experiment, load_network(self.folder.path / trial.checkpoint, net), [], trial.seed
        )
