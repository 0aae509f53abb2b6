"""The results of jobs, kept in a run folder under checksums."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from devsim.errors import DevsimWarning
from devsim.runs.folder import RunFolder

Job = TypeVar("Job")
Result = TypeVar("Result")


class Parts(ABC, Generic[Job, Result]):
    """A subclass says which files hold a job's result, and how they are written and read."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    @abstractmethod
    def files(self, job: Job) -> Sequence[str]:
        """Return names in the folder. The first is written last, so a job without it has not finished."""

    @abstractmethod
    def write(self, job: Job, result: Result) -> None: ...

    @abstractmethod
    def read(self, job: Job) -> Result: ...

    def store(self, job: Job, result: Result) -> None:
        self.write(job, result)
        for name in self.files(job):
            self.folder.write_checksum(name)

    def discard(self, job: Job) -> None:
        for name in self.files(job):
            self.folder.remove(name)

    def holds(self, job: Job) -> bool:
        return not self.missing([job])

    def missing(self, jobs: Sequence[Job]) -> list[int]:
        """Return the positions of the jobs that are to be done: the unfinished and, with a warning, the damaged."""
        finished = {k: job for k, job in enumerate(jobs) if self.folder.has(self.files(job)[0])}
        damaged = {k: name for k, job in finished.items() if (name := self._damaged_file(job))}
        if damaged:
            first, *others = damaged.values()
            more = f" The same goes for {len(others):,} more." if others else ""
            problem = "it or its checksum is damaged or gone, so it is made again"
            warnings.warn(f"{self.folder.path / first}: {problem}.{more}", DevsimWarning, stacklevel=2)
        return [k for k in range(len(jobs)) if k in damaged or k not in finished]

    def _damaged_file(self, job: Job) -> str | None:
        names = self.files(job)
        if broken := [name for name in names if not self.folder.is_intact(name)]:
            return broken[0]
        if not self.folder.has_checksums:
            try:
                self.read(job)
            except (OSError, ValueError, EOFError, TypeError):
                return names[0]
        return None
