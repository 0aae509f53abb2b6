"""`devsim.run`: any experiment from Python, with the user's own objects."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from devsim.config.field import Field
from devsim.config.units import format_quantity
from devsim.errors import DevsimError, quote
from devsim.experiment.document import Document, document_of, load_document
from devsim.experiment.kinds import carry_out
from devsim.experiment.progress import Progress
from devsim.physics.profile import Profile
from devsim.showable import Showable

if TYPE_CHECKING:
    from torch import Tensor, nn

    from devsim.learn.trainer import Hook


class Run(dict[str, Any], Showable):
    """What `devsim run --json` prints. `folder` holds the tables, the checkpoints and the report."""

    @property
    def folder(self) -> Path:
        return Path(self["folder"])

    def __repr__(self) -> str:
        """`dict(run)` shows everything."""
        shares = {name: each["final_accuracy"] for name, each in self.get("methods", {}).items()}
        shares |= {key: self[key] for key in ("accuracy", "error") if self.get(key) is not None}
        figures = [self[key] for key in ("regime", "verdict") if key in self]
        figures += [f"{name} {100 * share:.3g} %" for name, share in shares.items()]
        figures += [
            f"{key} {format_quantity(self[key], unit)}"
            for key, unit in (("frequency", "Hz"), ("threshold", "V"), ("hold", "V"))
            if isinstance(self.get(key), float)
        ]
        return f"Run({', '.join([self.get('folder', ''), *figures])})"


def run(
    experiment: str | os.PathLike[str] | Mapping[str, Any],
    *,
    network: nn.Module | Callable[..., nn.Module] | None = None,
    data: Any = None,
    hooks: Sequence[Hook | Callable[[nn.Module], Hook]] = (),
    loss: Callable[[Tensor, Tensor], Tensor] | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Run:
    """Carry out an experiment, given by its name, its path or its keys, and leave a run folder.

    Args:
        network: a module from samples [B, ...] to logits [B, classes], which each trial copies; or a function
            that makes one, from any of the arguments `profile`, `tasks` and `seed`.
        data: a `Task`, a torch `Dataset` or `DataLoader`, (x, y) or (train, test), from which the experiment's
            tasks are made; or a list of `Task`, which is the stream itself.
        hooks: each a `Hook`, or a function from the trial's network to one. They act beside the method's.
        loss: of the logits and the labels, in place of the cross-entropy.
        out: a new folder; by default one under runs/.
    """
    if network is None and data is None and not hooks and loss is None:
        document = _document(experiment, {})
    else:
        from devsim.experiment.training.own import Own
        from devsim.experiment.training.own_network import stand_in_profile

        own = Own(network, data, list(hooks) if isinstance(hooks, Sequence) else [hooks], loss)
        document = replace(_document(experiment, stand_in_profile(own)), own=own)
        if document.kind != "train":
            raise DevsimError(
                f"run: network, data, hooks and loss are for training, but the kind is {document.kind}. Leave them out."
            )
    return Run(carry_out(document, None if out is None else Path(out), False, Progress()) or {})


def _document(experiment: Any, defaults: dict[str, Any]) -> Document:
    if isinstance(experiment, Mapping):
        return document_of("experiment", Field.of(_plain({**defaults, **experiment}), "run"))
    if not isinstance(experiment, str | os.PathLike):
        raise DevsimError(f"run: got {quote(experiment)}. Pass an experiment's name, its path, or a dict.")
    return load_document(os.fspath(experiment))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.to_dict() if isinstance(value, Profile) else value
