"""Tasks, and the streams of them that continual learning is measured on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from devsim.errors import DevsimError, check_choice, check_count, warn_once

SETTINGS = ("task", "domain", "class")  # each is "-incremental"


@dataclass(frozen=True, eq=False)
class Samples:
    """One part of a task's data. `len()` gives the number of samples, N.

    Attributes:
        x: The inputs, `[N, ...]`.
        y: The class numbers, `[N]`.
        shuffle: The order of the features in a `permuted` task. It is applied by `batches` and not to `x`, so that
            the tasks can share one array.
    """

    x: Tensor
    y: Tensor
    shuffle: Tensor | None = None

    def __repr__(self) -> str:
        return f"Samples(x={list(self.x.shape)})"

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: Tensor | slice) -> Samples:
        """Return the samples that `index` selects: a slice, positions or a mask."""
        return replace(self, x=self.x[index], y=self.y[index])

    def batches(self, size: int, generator: torch.Generator | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield `(x, y)` for `size` samples at a time, shuffled if there is a `generator`. The last may be short."""
        order = (
            torch.arange(len(self)) if generator is None else torch.randperm(len(self), generator=generator)
        )
        for index in order.split(size):
            x = self.x[index]
            if self.shuffle is not None:
                x = x.reshape(-1, len(self.shuffle))[:, self.shuffle].view(x.shape)
            yield x, self.y[index]


@dataclass(frozen=True, eq=False)
class Task:
    """One classification problem, as `load`, `as_task`, `permuted` and `split` return it.

    Attributes:
        name: Its name in reports and messages.
        train: The samples to learn from.
        validation: The samples to choose settings on.
        test: The samples to report the accuracy on.
        classes: The number of outputs that a network needs for it.
        head: The number of the `MultiHead` output that answers it; None if the tasks share their outputs.
        credit: Who made the data.
        hashes: The SHA-256 of each source file.
        sequential: Whether the samples are sequences, `[N, T, ...]`; None if nobody has said.
    """

    name: str
    train: Samples
    validation: Samples
    test: Samples
    classes: int
    head: int | None = None
    credit: str = field(default="", repr=False)
    hashes: Mapping[str, str] = field(default_factory=dict, repr=False)
    sequential: bool | None = None

    @property
    def steps(self) -> int | None:
        """The length of its sequences; None if the samples are static."""
        return self.train.x.shape[1] if self.sequential else None

    def flattening_warning(self) -> str | None:
        """Return what to tell whoever flattens the samples, if they may be sequences."""
        shape = self.train.x.shape
        if self.sequential is not None or len(shape) < 3:
            return None
        return (
            f"The samples have shape {list(shape[1:])} and may be sequences, but are taken as static inputs. If "
            "they are [samples, time, channels], give the data 'time_axis: 1'. If no axis is time, give it "
            "'time_axis: false'. In Python, time_axis is an argument of data.load and data.as_task."
        )

    def mapped(self, change: Callable[[Samples], Samples]) -> Task:
        return replace(
            self, train=change(self.train), validation=change(self.validation), test=change(self.test)
        )


def _in_setting(task: Task, index: int, count: int, setting: str) -> Task:
    """Give a task that numbers its classes from 0 its own head, its own outputs, or neither."""
    check_choice("setting", setting, SETTINGS)
    if setting != "class":
        return replace(task, head=index if setting == "task" else None)
    shifted = task.mapped(lambda samples: replace(samples, y=samples.y + index * task.classes))
    return replace(shifted, classes=count * task.classes)


def permuted(data: Task, count: int, setting: str = "domain", *, seed: int = 0) -> list[Task]:
    """Return several tasks from one: the data as it is, and then with its features shuffled in other fixed orders.

    In sequences the channels change places, alike at every step, and time keeps its order.

    Args:
        data: The task to start from.
        count: The number of tasks.
        setting: With `"domain"`, all tasks share the network's outputs. With `"task"`, each has its own head in a
            `MultiHead`. With `"class"`, the network must choose among the classes of all the tasks.
        seed: The seed of the orders.
    """
    generator = torch.Generator().manual_seed(seed)
    features = data.train.x.shape[2 if data.sequential else 1 :].numel()
    if check_count("permuted(count)", count) > 1:
        if data.sequential and features == 1:
            raise DevsimError("sequences of one channel have no other order of channels. Split the classes.")
        if warning := data.flattening_warning():
            warn_once(warning)

    def task(index: int) -> Task:
        order = torch.randperm(features, generator=generator) if index else None
        shuffled = data.mapped(lambda samples: replace(samples, shuffle=order))
        named = replace(shuffled, name=f"order {index + 1}" if count > 1 else data.name)
        return _in_setting(named, index, count, setting)

    return [task(index) for index in range(count)]


def split(data: Task, count: int, setting: str = "task") -> list[Task]:
    """Return several tasks from one, by sharing out its classes in order: for ten classes in five, 0 and 1 first.

    Args:
        data: The task to start from.
        count: The number of tasks. It must divide the classes into equal groups of two or more.
        setting: `"task"`, `"domain"` or `"class"`, as for `permuted`.
    """
    size = data.classes // check_count("split(count)", count)
    if size < 2 or data.classes % count:
        raise DevsimError(
            f"{data.classes} classes do not split into {count} equal tasks of two or more. Write a count that does."
        )

    def task(index: int) -> Task:
        first = index * size

        def chosen(samples: Samples) -> Samples:
            kept = samples.take((samples.y >= first) & (samples.y < first + size))
            if not len(kept):
                raise DevsimError(
                    f"a part of the data has no sample of classes {first} to {first + size - 1}. Add some."
                )
            return replace(kept, y=kept.y - first)

        name = f"classes {first}-{first + size - 1}"
        return _in_setting(replace(data.mapped(chosen), name=name, classes=size), index, count, setting)

    return [task(index) for index in range(count)]
