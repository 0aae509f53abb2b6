"""Send a training's logs to TensorBoard."""

from __future__ import annotations

import os

import torch

from devsim.data.tasks import Task
from devsim.errors import DevsimError
from devsim.learn.monitor import Monitor
from devsim.learn.trainer import Hook, Trainer
from devsim.nn.modes import evaluating


class TensorBoard(Hook):
    """A hook that logs the loss at each step, and spike rates, memory and validation accuracy after each epoch.

    It needs the `tensorboard` extra.

    Args:
        folder: Where TensorBoard's files go.
        step: The number of batches already logged there, to go on from.

    Attributes:
        writer (torch.utils.tensorboard.SummaryWriter): For logging more, at the count of batches in `step`.
    """

    def __init__(self, folder: str | os.PathLike[str], step: int = 0) -> None:
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise DevsimError("TensorBoard is not installed. Install devsim's 'tensorboard' extra.") from None
        self.writer, self.step = SummaryWriter(os.fspath(folder), purge_step=step + 1), step

    def after_step(self, trainer: Trainer, task: Task, loss: float) -> None:
        self.step += 1
        self.writer.add_scalar("loss", loss, self.step)

    def after_epoch(self, trainer: Trainer, task: Task, loss: float) -> None:
        # Looking must not use up random numbers, or logging would change the result.
        with torch.random.fork_rng(), evaluating(trainer.net):
            with Monitor(trainer.net) as monitor:
                samples = task.validation or task.train  # a bare Dataset has no validation part
                trainer.predict(next(samples.batches(trainer.batch_size))[0], task)
            if len(task.validation):
                self.writer.add_scalar("validation_accuracy", trainer.evaluate(task, "validation"), self.step)
        log = monitor.to_frame()
        for layer, rows in log.groupby("layer"):
            self.writer.add_scalar(f"spike_rate/{layer}", rows.spike_rate.mean(), self.step)
            self.writer.add_scalar(f"saved_bytes/{layer}", rows.saved_bytes.sum(), self.step)
        self.writer.add_scalar("memory_bytes", log.memory_bytes.max(), self.step)

    def after_task(self, trainer: Trainer, task: Task) -> None:
        self.writer.close()  # the next entry opens it again
