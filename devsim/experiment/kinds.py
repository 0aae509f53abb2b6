"""Carry out an experiment of any kind. Each imports its own machinery, so only training loads torch."""

from __future__ import annotations

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from devsim.errors import DevsimError
from devsim.experiment.commands import COMMANDS
from devsim.experiment.document import Document
from devsim.experiment.progress import Progress


def carry_out(
    document: Document, out: Path | None, resume: bool, progress: Progress, device: str | None = None
) -> dict[str, Any] | None:
    """Return the results, which the folder's run.json also holds; None in all but torchrun's first process."""
    if document.varies:
        from devsim.experiment.training.sweep import run_training_sweep

        return run_training_sweep(document, out, device, resume, progress)
    if document.kind == "train":
        if (scheduler := document.settings.get("scheduler")).value is not None:
            raise scheduler.error(
                "a cluster shares out the points of a sweep. Add 'vary', or leave this out."
            )
        from devsim.experiment.training.run import run_training

        return run_training(document, out, device, resume, progress)
    command = COMMANDS.get(document.kind)
    if resume and not (command and command.resumes):
        raise DevsimError(f"--resume: an experiment of kind {document.kind} keeps no parts. Leave it out.")
    if command is None:
        from devsim.experiment.unsupervised.run import run_unsupervised

        return run_unsupervised(document, out, device, progress)
    if device is not None:
        raise DevsimError(
            f"--device: it is for training, but this experiment's kind is {document.kind}. Leave it out."
        )
    runner = resolve_name(command.runner)
    return runner(document, out, resume, progress) if command.resumes else runner(document, out)
