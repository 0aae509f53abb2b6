"""Spread jobs over a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from devsim.errors import DevsimError, quote

Job = TypeVar("Job")

_PATIENCE = 20  # seconds, for the scheduler and for its first worker


def _itself(value: Any) -> Any:
    return value


def on_cluster(
    address: str, work: Callable[[Any, Job], Any], shared: Any, jobs: Sequence[Job]
) -> Iterator[tuple[Job, Any]]:
    """Yield each job with `work(shared, job)`, as they finish. The jobs of a worker that dies run again."""
    try:
        import distributed
    except ImportError:
        raise DevsimError("scheduler: Dask is not installed. Install devsim's 'cluster' extra.") from None
    try:
        client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise DevsimError(
            f"scheduler: {quote(address)} does not answer ({error}). Write the address that 'dask scheduler' prints."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise DevsimError(
                f"scheduler: it has no workers. Start one with 'dask worker {address}'."
            ) from None
        # A task, not scattered data, so that it can be made again when its worker dies.
        common = client.submit(_itself, shared, pure=False)
        futures = client.map(work, [common] * len(jobs), list(jobs), pure=False)
        job_of = {future.key: job for future, job in zip(futures, jobs, strict=True)}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                result = future.result()
            except (distributed.KilledWorker, distributed.CancelledError, ImportError) as error:
                raise DevsimError(
                    f"scheduler: the cluster could not finish a job ({error}). Check that the workers have this "
                    "devsim and enough memory, then resume."
                ) from None
            yield job_of[future.key], result
            future.release()
