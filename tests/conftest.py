import gc
import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

import devsim
from devsim import errors
from devsim.cli import main

# Kernels are cached beside pytest's own files, so that a second run is quick and the user's cache is left alone.
os.environ["DEVSIM_CACHE"] = str(Path(__file__).parents[1] / ".pytest_cache" / "devsim")
# Inductor's probes of the compiler and its precompiled headers take longer than the one graph that it builds.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "0")
os.environ.setdefault("TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS", "0")
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
gc.set_threshold(100_000)  # the compilers make many objects, and frequent collections slow them
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis would also draw the constants of whatever modules are loaded, so examples would depend on the order.
providers.is_local_module_file = lambda path: False
collect_ignore = [] if (Path(__file__).parents[2] / "shared" / "data").is_dir() else ["test_measured.py"]


@pytest.fixture(autouse=True)
def fresh_start():
    errors._warned.clear()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is coarse for", devsim.DevsimWarning)
        yield


@pytest.fixture(params=["reference", "cpu"])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def python():
    """Run this Python in a new process."""

    def run(*arguments, cwd=None, check=True, **environment):
        root = str(Path(__file__).parents[1])
        env = (
            os.environ
            | {"OMP_NUM_THREADS": "1", "PYTHONPATH": root}
            | {k: str(v) for k, v in environment.items()}
        )
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run the command line in this process, in an empty folder. Returns (exit code, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["devsim", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped, warnings.catch_warnings():
            main()
        return stopped.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def cluster(tmp_path):
    """A Dask scheduler on the loopback address and two worker processes: (address, workers)."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True
    ) as local:
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            local.scheduler_address,
            "--host",
            "127.0.0.1",
        ]
        command += [
            "--no-nanny",
            "--no-dashboard",
            "--nthreads",
            "1",
            "--local-directory",
            str(tmp_path / "dask"),
        ]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment) for _ in range(2)]
        try:
            local.wait_for_workers(2, timeout=60)
            yield local.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
