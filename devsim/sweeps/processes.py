"""Spread jobs that hold the GIL over processes on this machine.

`multiprocessing` would either fork a process that has threads, or run the user's script again in each worker.
"""

from __future__ import annotations

import os
import pickle
import queue
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from devsim.errors import DevsimError
from devsim.sweeps.parts import Job, Result
from devsim.sweeps.resumable import Finished, in_threads, in_turn

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_processes(
    work: Callable[[Job], Result], jobs: Sequence[Job], count: int, lost: Callable[[Job], Result]
) -> Finished[Job, Result]:
    """`work` must pickle. `lost` gives the result of a job that has twice taken its process down with it."""
    if (count := min(count, len(jobs))) <= 1:
        return in_turn(work, jobs)
    workers = [_Worker(work) for _ in range(count)]
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def delegate(job: Job) -> Result:
        worker = idle.get()
        try:
            for _ in range(2):
                with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
                    return worker.do(job)
                worker.end()
            return lost(job)
        finally:
            idle.put(worker)

    def finished() -> Finished[Job, Result]:
        try:
            yield from in_threads(delegate, jobs, count, lambda: [worker.dismiss() for worker in workers])
        finally:
            for worker in workers:
                worker.end()

    return finished()


class _Worker:
    """A process that is started when it is needed, and talks in pickles over its standard streams."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work, self._dismissed = work, False
        self._process: subprocess.Popen[bytes] | None = None

    def do(self, job: Any) -> Any:
        if self._process is None and not self._dismissed:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ
                | _ONE_THREAD
                | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
            try:
                self._ask(self._work)
            except (EOFError, BrokenPipeError):
                raise DevsimError("processes: a worker could not start. Write --processes 1.") from None
        return self._ask(job)

    def _ask(self, message: Any) -> Any:
        if self._dismissed:
            raise EOFError
        assert self._process and self._process.stdin and self._process.stdout
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()
        answer, error = pickle.load(self._process.stdout)
        if error:
            raise error
        return answer

    def dismiss(self) -> None:
        """For another thread than the one that waits for it."""
        self._dismissed = True
        if process := self._process:
            process.kill()

    def end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


def _serve() -> None:
    """Take the work and then its jobs, until the parent is gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing prints among the pickles
    with suppress(EOFError, BrokenPipeError), answers:
        work = pickle.load(sys.stdin.buffer)
        answer: tuple[Any, Exception | None] = None, None
        while True:
            pickle.dump(answer, answers)
            answers.flush()
            job = pickle.load(sys.stdin.buffer)
            try:
                answer = work(job), None
            except Exception as error:
                answer = None, error


if __name__ == "__main__":
    _serve()
