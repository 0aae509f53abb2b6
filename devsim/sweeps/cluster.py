"""Spread jobs over a Dask cluster."""

from __future__ import annotations

import operator
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from devsim.errors import DevsimError, DevsimWarning, quote
from devsim.sweeps.parts import Job, Result
from devsim.sweeps.resumable import Finished

_TIMEOUT = 20  # seconds, for a scheduler or a worker to appear
_MAX_CONNECTIONS = 5
_RESUME = "A run folder keeps what has finished: add --resume."


def on_cluster(work: Callable[[Job], Result], jobs: Sequence[Job], address: str) -> Finished[Job, Result]:
    """Yield each job with its result, as they finish. Those lost with a worker or the scheduler run again."""
    try:
        import distributed
    except ImportError:
        raise DevsimError("scheduler: Dask is not installed. Install devsim's 'cluster' extra.") from None
    left, remedy = dict(enumerate(jobs)), "Write the address that 'dask scheduler' prints."
    for _ in range(_MAX_CONNECTIONS):
        try:
            client = distributed.Client(address, timeout=_TIMEOUT, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise DevsimError(f"scheduler: {quote(address)} does not answer ({error}). {remedy}") from None
        with client:
            for k, failed, result in _outcomes(client, work, dict(left), address):
                if not failed:
                    yield left.pop(k), result
                elif isinstance(error_there := result[1], distributed.KilledWorker | ImportError):
                    raise DevsimError(
                        f"scheduler: the cluster could not finish a job ({error_there}). Check that the workers "
                        f"have this devsim and enough memory. {_RESUME}"
                    )
                else:
                    raise error_there.with_traceback(result[2])
        if not left:
            return
        _warn(f"scheduler: {quote(address)} was lost, with {len(left):,} of {len(jobs):,} jobs to do.")
        remedy = f"Start it again. {_RESUME}"
    raise DevsimError(f"scheduler: it dropped the jobs {_MAX_CONNECTIONS} times. Look at its log. {_RESUME}")


def _outcomes(
    client: Any, work: Callable[[Job], Any], jobs: dict[int, Job], address: str
) -> Generator[tuple[int, bool, Any], None, None]:
    """Yield each job's key, whether it raised, and its result or `exc_info`. End early if the scheduler is lost."""
    import distributed

    try:
        # A task, not scattered data, so that it can be made again when its worker dies.
        shared = client.submit(_itself, work, pure=False)
        futures = client.map(operator.call, [shared] * len(jobs), list(jobs.values()), pure=False)
        key_of = {future.key: k for future, k in zip(futures, jobs, strict=True)}
        # Results are fetched in the background: Future.result() waits for ever for one whose worker has died.
        arrivals = distributed.as_completed(futures, loop=client.loop, with_results=True, raise_errors=False)
        for _ in futures:
            if not _await_arrival(client, arrivals, address):
                return
            future, result = next(arrivals)
            if isinstance(result, CancelledError):
                return
            yield key_of[future.key], future.status == "error", result
            future.release()
    except OSError:
        return


def _await_arrival(client: Any, arrivals: Any, address: str) -> bool:
    """Return False if the scheduler is lost first. Dask itself would wait for workers without end."""
    checked = had_workers = time.monotonic()
    warned = False
    while not arrivals.has_ready():
        time.sleep(0.01)
        if client.status != "running":
            return False
        if (now := time.monotonic()) - checked < 1:
            continue
        checked = now
        if client.nthreads():
            had_workers, warned = now, False
        elif not warned:
            _warn(f"scheduler: {quote(address)} has no workers.")
            warned = True
        elif now - had_workers > _TIMEOUT:
            raise DevsimError(
                f"scheduler: it has no workers. Start one with 'dask worker {address}'. {_RESUME}"
            )
    return True


def _warn(problem: str) -> None:
    warnings.warn(f"{problem} Waiting for up to {_TIMEOUT} s.", DevsimWarning, stacklevel=2)


def _itself(value: Any) -> Any:
    return value
