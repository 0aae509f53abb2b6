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


class Processes:
    """Up to `count` workers. Each starts when it is first needed, and serves every map until `close`."""

    def __init__(self, count: int) -> None:
        self._workers = [_Worker() for _ in range(count)]
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)

    def map(
        self, work: Callable[[Job], Result], jobs: Sequence[Job], lost: Callable[[Job], Result]
    ) -> Finished[Job, Result]:
        """`work` must pickle. `lost` gives the result of a job that has twice taken its process down with it."""
        if len(self._workers) == 1:
            return in_turn(work, jobs)

        def delegate(job: Job) -> Result:
            worker = self._idle.get()
            try:
                for _ in range(2):
                    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
                        return worker.do(work, job)
                    worker.end()
                return lost(job)
            finally:
                self._idle.put(worker)

        return in_threads(delegate, jobs, len(self._workers), self._interrupt)

    def _interrupt(self) -> None:
        if self._idle.qsize() < len(self._workers):
            for worker in self._workers:
                worker.dismiss()

    def close(self) -> None:
        for worker in self._workers:
            worker.end()


class _Worker:
    """A process that talks in pickles over its standard streams."""

    def __init__(self) -> None:
        self._dismissed = False
        self._process: subprocess.Popen[bytes] | None = None

    def do(self, work: Callable[[Any], Any], job: Any) -> Any:
        if self._process is None and not self._dismissed:
            paths = os.pathsep.join(map(os.path.abspath, sys.path))
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": paths},
            )
            try:
                self._ask(str, "Are you there?")
            except (EOFError, BrokenPipeError):
                raise DevsimError("processes: a worker could not start. Write --processes 1.") from None
        return self._ask(work, job)

    def _ask(self, work: Callable[[Any], Any], job: Any) -> Any:
        if self._dismissed:
            raise EOFError
        assert self._process and self._process.stdin and self._process.stdout
        pickle.dump((work, job), self._process.stdin)
        self._process.stdin.flush()
        answer, error = pickle.load(self._process.stdout)
        if error:
            raise error
        return answer

    def dismiss(self) -> None:
        """End it for good, from another thread than the one that waits for it."""
        self._dismissed = True
        if process := self._process:
            process.kill()

    def end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


def _serve() -> None:
    """Take jobs until the parent is gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing prints among the pickles
    with suppress(EOFError, BrokenPipeError), answers:
        while True:
            work, job = pickle.load(sys.stdin.buffer)
            try:
                answer: tuple[Any, Exception | None] = work(job), None
            except Exception as error:
                answer = None, error
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
