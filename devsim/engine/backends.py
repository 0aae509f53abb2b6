"""Choose a backend for a tensor, and fall back when a kernel cannot be built."""

from __future__ import annotations

import torch

from devsim.engine.operators import PROGRAMS, backend_module
from devsim.errors import DevsimError, warn_once

BACKENDS = ("auto", "reference", "cpu")

_problems: dict[tuple[object, ...], str | None] = {}


def _build_problem(
    backend: str, program: str, dtype: torch.dtype, per_neuron: bool, device: torch.device
) -> str | None:
    """Return why the backend cannot run and what to do about it, or None if it can."""
    if device.type != "cpu":
        return f"the input is on {device}. Move it to the CPU"
    try:
        backend_module(backend).prepare(PROGRAMS[program], dtype, per_neuron, device)
    except ImportError as error:
        return f"Numba does not load ({error}). Run 'pip install --upgrade numba'"
    except OSError as error:
        return f"the kernel cache cannot be written ({error}). Set DEVSIM_CACHE to a writable folder"
    except Exception as error:
        summary = " ".join(str(error).split())[:200]
        return f"the kernel does not compile ({type(error).__name__}: {summary}). Run 'devsim doctor'"
    return None


def choose_backend(
    wanted: str, program: str, dtype: torch.dtype, per_neuron: bool, device: torch.device
) -> str:
    """Return the backend to run. "auto" falls back with one warning; a named one fails."""
    if wanted == "reference":
        return wanted
    backend = "cpu"
    case = (backend, program, dtype, per_neuron, device)
    if case not in _problems:
        _problems[case] = _build_problem(*case)
    problem = _problems[case]
    if problem is None:
        return backend
    if wanted != "auto":
        del _problems[case]  # the user may mend it and try again
        raise DevsimError(f"backend {wanted!r} cannot run: {problem}, or pass backend='auto'.")
    warn_once(f"The slower reference backend runs, because {problem}.", key=("fallback", device.type))
    return "reference"
