"""Share a run's trials among the processes that torchrun starts."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from torch import distributed

from devsim.sweeps.resumable import ALONE, Item, ProcessGroup


class _Torchrun(ProcessGroup):
    def from_leader(self, make: Callable[[], Item]) -> Item:
        box: list[Any] = [make() if self.rank == 0 else None]
        distributed.broadcast_object_list(box)
        return box[0]

    def barrier(self) -> None:
        distributed.barrier()


@contextmanager
def joined_group() -> Iterator[ProcessGroup]:
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield ALONE
        return
    # A process without a trial waits for as long as the others train.
    distributed.init_process_group("gloo", timeout=timedelta(days=30))
    try:
        yield _Torchrun(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", "0"))
