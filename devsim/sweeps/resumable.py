"""The one resumable map: find the jobs that are missing, run them, and store each as it finishes."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from devsim.sweeps.parts import Job, Parts, Result

Item = TypeVar("Item")
Finished = Generator[tuple[Job, Result], None, None]
Executor = Callable[[Sequence[Job]], Finished[Job, Result]]  # yields each job with its result, in any order


@dataclass(frozen=True)
class ProcessGroup:
    """Processes that run the same program and see the same folder. This one is alone; rank 0 leads."""

    rank: int = 0
    size: int = 1

    def from_leader(self, make: Callable[[], Item]) -> Item:
        """Call `make` in the leader, and return its result everywhere."""
        return make()

    def barrier(self) -> None:
        """Wait until every process has come here."""


ALONE = ProcessGroup()


def resumable_map(
    execute: Executor[Job, Result],
    jobs: Sequence[Job],
    parts: Parts[Job, Result],
    group: ProcessGroup = ALONE,
) -> Generator[tuple[Job, Result, bool], None, None]:
    """Yield every job once it is stored, with its result and whether this process has just executed it."""
    missing = group.from_leader(lambda: parts.missing(jobs))
    own = missing[group.rank :: group.size]
    for k in sorted(set(range(len(jobs))) - set(missing)):
        yield jobs[k], parts.read(jobs[k]), False
    if own:
        with closing(execute([jobs[k] for k in own])) as finished:
            for job, result in finished:
                parts.store(job, result)
                yield job, result, True
    group.barrier()
    for k in sorted(set(missing) - set(own)):
        yield jobs[k], parts.read(jobs[k]), False


def in_turn(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Finished[Job, Result]:
    for job in jobs:
        yield job, work(job)


def in_threads(
    work: Callable[[Job], Result], jobs: Sequence[Job], threads: int, interrupt: Callable[[], object]
) -> Finished[Job, Result]:
    """`interrupt` makes the running jobs return early, once their results are no longer wanted."""
    pool = ThreadPoolExecutor(threads)
    try:
        waiting = {pool.submit(work, job): job for job in jobs}
        for future in as_completed(waiting):
            yield waiting.pop(future), future.result()
    finally:
        interrupt()
        pool.shutdown(cancel_futures=True)
