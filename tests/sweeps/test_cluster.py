import json
import subprocess
import sys
import time
from functools import partial

import pytest

import devsim
from devsim.sweeps import cluster as dask_cluster

pytestmark = pytest.mark.long


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Start Dask's programs on the loopback address, each in a process that can be killed."""
    pytest.importorskip("distributed")
    monkeypatch.setattr(dask_cluster, "_TIMEOUT", 3)
    started, file = [], tmp_path / "scheduler.json"

    def launch(program, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", "--host", "127.0.0.1"]
        command += [
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            file,
            *options,
        ]
        started.append(subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path))
        return started[-1]

    def scheduler(port=0):
        file.unlink(missing_ok=True)
        process = launch("scheduler", "--port", str(port))
        while not (file.exists() and file.read_text().endswith("}")):
            assert process.poll() is None
            time.sleep(0.05)
        address = json.loads(file.read_text())["address"]
        worker = launch("worker", "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path)
        with sys.modules["distributed"].Client(address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=60)
        return address, {"scheduler": process, "worker": worker}

    yield scheduler
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize("how", ["kill", "terminate"])
@pytest.mark.parametrize(
    ("victim", "warning", "error"),
    [("worker", "has no workers", "dask worker"), ("scheduler", "was lost", "does not answer")],
)
def test_the_loss_of_the_last_worker_or_the_scheduler_is_told(start, how, victim, warning, error):
    address, processes = start()
    finished = dask_cluster.on_cluster(time.sleep, [0.2] * 100, address)
    next(finished)
    getattr(processes[victim], how)()
    with (
        pytest.warns(devsim.DevsimWarning, match=warning),
        pytest.raises(devsim.DevsimError, match=f"{error}.*--resume"),
    ):
        list(finished)


def test_the_jobs_go_on_when_the_scheduler_is_back(start):
    address, processes = start()
    jobs = [0.1 + k / 1000 for k in range(20)]
    finished = dask_cluster.on_cluster(time.sleep, jobs, address)
    first = next(finished)
    for process in processes.values():
        process.kill()
        process.wait()
    start(address.rpartition(":")[2])
    with pytest.warns(devsim.DevsimWarning, match="was lost"):
        assert sorted(job for job, _ in [first, *finished]) == jobs
    with pytest.raises(FileNotFoundError):  # a job's own OSError is no lost connection
        list(dask_cluster.on_cluster(partial(open, mode="rb"), ["absent"], address))
