"""Share a run's trials among the processes that torchrun starts."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from torch import distributed

Item = TypeVar("Item")


@dataclass(frozen=True)
class ProcessGroup:
    """One process, unless torchrun started several. The one of rank 0 leads."""

    rank: int = 0
    size: int = 1

    def from_leader(self, make: Callable[[], Item]) -> Item:
        """Call `make` in the leader, and return its result everywhere."""
        box: list[Any] = [make() if self.rank == 0 else None]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def share(self, items: Sequence[Item], work: Callable[[Item], object]) -> None:
        """Do `work` on this process's part of `items`, then wait for the others."""
        for item in items[self.rank :: self.size]:
            work(item)
        if self.size > 1:
            distributed.barrier()


@contextmanager
def joined_group() -> Iterator[ProcessGroup]:
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield ProcessGroup()
        return
    # A process without a trial waits for as long as the others train.
    distributed.init_process_group("gloo", timeout=timedelta(days=30))
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", "0"))
