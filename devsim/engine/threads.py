"""Run a C function on several threads at once.

PyTorch's OpenMP workers spin for a while after every operation, and take the cores from any other
pool. So the kernels borrow those very workers where they can, and use Python threads elsewhere.
"""

from __future__ import annotations

import ctypes
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_forked = False


@functools.cache
def _openmp() -> Any:
    """Return the entry point of the OpenMP runtime that PyTorch has loaded, or None."""
    # OpenMP's workers do not survive a fork, and a child would wait for them for ever.
    if _forked or not hasattr(os, "RTLD_NOLOAD"):
        return None
    for library in (Path(torch.__file__).parent / "lib").glob("libtorch_cpu.*"):
        try:
            parallel = ctypes.CDLL(str(library), mode=os.RTLD_NOLOAD).GOMP_parallel
        except (OSError, AttributeError):
            continue
        parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
        parallel.restype = None
        return parallel
    return None


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="devsim")


def _after_fork() -> None:
    global _forked
    _forked = True
    _openmp.cache_clear()
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def run_on_threads(function: int, argument: int, threads: int) -> None:
    """Call the C function at address `function` on up to `threads` threads, without the GIL."""
    if threads > 1 and (parallel := _openmp()) is not None:
        parallel(function, argument, threads, 0)
        return
    kernel = _KERNEL(function)
    others = [_pool().submit(kernel, argument) for _ in range(threads - 1)]
    try:
        kernel(argument)
    finally:
        # Even on an interrupt: the buffers must outlive every thread that writes to them.
        for other in others:
            if not other.cancel():
                other.result()
