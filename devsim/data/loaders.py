"""Read samples from torch's Dataset and DataLoader, a batch at a time."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset

from devsim.data.tasks import Samples, Task
from devsim.errors import DevsimError, quote

_READ_AT_ONCE = 256


class LoadedSamples(Samples):
    """Samples that stay in their source, so that its transforms run anew in each epoch.

    A DataLoader keeps its own batch size, order and workers. There is no `x` or `y`: `take` has them.
    """

    source: Dataset[Any] | DataLoader[Any]

    def __init__(self, source: Dataset[Any] | DataLoader[Any]) -> None:
        object.__setattr__(self, "source", source)

    def __repr__(self) -> str:
        return f"LoadedSamples({self.source!r})"

    def __len__(self) -> int:
        return self._count

    @functools.cached_property
    def _count(self) -> int:
        source: Any = self.source
        if not isinstance(source, DataLoader | IterableDataset):
            return len(source)
        with torch.random.fork_rng(devices=()):  # counting must not change what training draws
            if isinstance(source, DataLoader) and _is_indexed(source):
                return sum(map(len, source.batch_sampler or ()))
            return sum(len(y) for _, y in self.batches(_READ_AT_ONCE))

    def take(self, index: Tensor | slice) -> Samples:
        """Read those samples into memory. A loader is gone through once, so only what it yields is taken."""
        wanted, source = torch.arange(len(self))[index], self.source
        if not isinstance(source, DataLoader | IterableDataset):
            return joined(DataLoader(source, _READ_AT_ONCE, sampler=wanted.tolist()))
        places, back = wanted.unique(return_inverse=True)
        kept, begin = [], 0
        for x, y in self.batches(_READ_AT_ONCE):
            rows = places[(places >= begin) & (places < begin + len(y))] - begin
            kept.append((x[rows], y[rows]))
            begin += len(y)
        found = joined(kept)
        return found.take(back[back < len(found)])

    def batches(self, size: int, generator: torch.Generator | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        loader = self.source
        if not isinstance(loader, DataLoader):
            shuffled = generator is not None and not isinstance(loader, IterableDataset) and len(self) > 0
            loader = DataLoader(loader, size, shuffle=shuffled, generator=generator or torch.Generator())
        return map(_pair, loader)


def _is_indexed(loader: DataLoader[Any]) -> bool:
    return loader.batch_sampler is not None and not isinstance(loader.dataset, IterableDataset)


def _pair(batch: Any) -> tuple[Tensor, Tensor]:
    parts = list(batch) if isinstance(batch, tuple | list) else [batch]
    if len(parts) == 2 and all(hasattr(part, "shape") for part in parts):
        x, y = map(torch.as_tensor, parts)
        if x.ndim and x.shape[:1] == y.shape[:1]:
            # The cross-entropy takes class numbers only as int64.
            return x, y if y.is_floating_point() else y.long()
    came = [list(part.shape) if hasattr(part, "shape") else type(part).__name__ for part in parts]
    raise DevsimError(
        f"the data gave {quote(came)}. Give pairs (x, y) of tensors or arrays, each with the samples on its first axis."
    )


def joined(batches: Any) -> Samples:
    """Return (x, y) batches as one set of samples."""
    pairs = list(map(_pair, batches))
    if not pairs:
        raise DevsimError("the data gave no sample. Give a data set that has some, and can be read again.")
    if len(shapes := {tuple(x.shape[1:]) for x, _ in pairs}) > 1:
        raise DevsimError(
            f"the data's samples have the shapes {quote(sorted(shapes))}. Pad them to one shape."
        )
    return Samples(*map(torch.cat, zip(*pairs, strict=True)))


def read_whole(source: Dataset[Any] | DataLoader[Any]) -> Samples:
    """Return every sample once, in an order and with random transforms that are the same on each call."""
    with torch.random.fork_rng(devices=()):
        torch.default_generator.manual_seed(0)
        if isinstance(source, DataLoader) and _is_indexed(source):
            chosen = (
                source.sampler if source.batch_size else (i for b in source.batch_sampler or () for i in b)
            )
            source = DataLoader(
                source.dataset, _READ_AT_ONCE, sampler=sorted(set(chosen)), collate_fn=source.collate_fn
            )
        return joined(LoadedSamples(source).batches(_READ_AT_ONCE))


def is_pair_of_arrays(source: Any) -> bool:
    return isinstance(source, tuple | list) and len(source) == 2 and all(hasattr(a, "shape") for a in source)


def task_of(where: str, source: Any, part: str) -> Task:
    """Return a Task as it is, or one that holds all of `source` as that part. Its classes are not counted."""
    if isinstance(source, Task):
        return source
    if is_pair_of_arrays(source):
        samples = joined([source])
    elif isinstance(source, Dataset | DataLoader):
        samples = LoadedSamples(source)
    else:
        raise DevsimError(
            f"{where}: got a {type(source).__name__}. Pass one Task, a torch Dataset or DataLoader, or arrays (x, y)."
        )
    parts = dict.fromkeys(("train", "validation", "test"), Samples(torch.empty(0), torch.empty(0)))
    return Task(type(source).__name__, **parts | {part: samples}, classes=0)  # type: ignore[arg-type]
