"""Choose a backend for a tensor, and fall back when a kernel cannot be built."""

from __future__ import annotations

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import torch

from devsim.engine.operators import PROGRAMS, backend_module
from devsim.errors import DevsimError, warn_once

BACKENDS = ("auto", "reference", "cpu", "gpu")

_MISSING = {
    "cpu": "Numba does not load ({}). Run 'pip install --upgrade numba'",
    "gpu": "Triton does not load ({}). Install devsim's 'gpu' extra, which needs Linux or WSL",
}
_PLACES = {"cpu": "the CPU", "gpu": "a CUDA device"}

_problems: dict[tuple[object, ...], str | None] = {}


def _build_problem(
    backend: str, program: str, dtype: torch.dtype, per_neuron: bool, device: torch.device
) -> str | None:
    """Return why the backend cannot run and what to do about it, or None if it can."""
    misplaced = f"there is no such kernel for input on {device}. Move it to {_PLACES[backend]}"
    if device.type not in ("cpu", "cuda"):
        return misplaced
    try:
        module = backend_module(backend)
    except Exception as error:  # a broken install fails in many ways
        return _MISSING[backend].format(_summary(error))
    if not module.accepts(device):
        return misplaced
    try:
        module.prepare(PROGRAMS[program], dtype, per_neuron, device)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        if device.type == "cuda" and (tools := _tools_problem(error)):
            return tools
        if isinstance(error, OSError) or "no locator available" in str(error):  # Numba's words for it
            return f"the kernel cache cannot be written ({_summary(error)}). Set DEVSIM_CACHE to a writable folder"
        return f"the kernel does not compile for {device} ({_summary(error)}). Upgrade torch, and run 'devsim doctor'"
    return None


def missing_build_tools() -> str | None:
    """Say what Triton lacks to build its link to the driver, which it does at its first use. None if nothing."""
    if (named := os.environ.get("CC")) is not None and not shutil.which(named):
        return f"Triton needs a C compiler, and CC={named!r} names none. Set CC to one, or unset it"
    if not (named or shutil.which("gcc") or shutil.which("clang")):
        return "Triton needs a C compiler, and found neither gcc nor clang. Install one ('apt install gcc'), or set CC"
    if not Path(sysconfig.get_config_var("INCLUDEPY") or "", "Python.h").is_file():
        return (
            "Triton needs a C compiler and Python.h, which is missing. Install it ('apt install python3-dev')"
        )
    return None


def _tools_problem(error: Exception) -> str | None:
    """Return the remedy, if it is the C compiler that failed or was not found."""
    if isinstance(error, subprocess.CalledProcessError) and "-shared" in error.cmd:
        failed = f"Triton's C compiler, {error.cmd[0]}, failed. See its output above, or set CC to another"
        return missing_build_tools() or failed
    not_started = isinstance(error, OSError) and error.filename == os.environ.get("CC", "")
    return missing_build_tools() if not_started or "C compiler" in str(error) else None


def _summary(error: Exception) -> str:
    """Return the one line of a compiler's output that names the cause."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    return next((line for line in lines if "fatal" in line), lines[-1])[:160]


@torch.compiler.assume_constant_result
def choose_backend(
    wanted: str, program: str, dtype: torch.dtype, per_neuron: bool, device: torch.device
) -> str:
    """Return the backend to run. "auto" falls back with one warning; a named one fails."""
    if wanted == "reference":
        return wanted
    backend = wanted if wanted != "auto" else "cpu" if device.type == "cpu" else "gpu"
    case = (backend, program, dtype, per_neuron, device)
    if case not in _problems:
        _problems[case] = _build_problem(*case)
    problem = _problems[case]
    if problem is None:
        return backend
    if wanted != "auto":
        del _problems[case]  # the user may mend it and try again
        raise DevsimError(f"backend {wanted!r} cannot run: {problem}; or pass backend='auto'.")
    warn_once(
        f"The slower reference backend runs on {device}, because {problem}.", key=("fallback", device.type)
    )
    return "reference"
