"""Measure one case in a process of its own: its peak memory above the idle level, and its time."""

from __future__ import annotations

import ctypes
import gc
import importlib
import json
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from devsim.engine import buffers
from devsim.errors import DevsimWarning


def in_new_process(case: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """Return what the top-level function `case` returns there."""
    command = [sys.executable, "-m", __name__, case.__module__, case.__name__, json.dumps(arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def _status(key: str) -> int:
    return int(re.findall(rf"{key}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024


def measured(work: Callable[[], object]) -> dict[str, float]:
    """Run `work`. Warm the libraries up first, on something small. It reads Linux's high-water mark."""
    gc.collect()
    # Memory that the warm-up freed would count as idle, and then be reused unseen.
    buffers._idle.clear()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    idle, began = _status("VmRSS"), time.perf_counter()
    work()
    return {"seconds": time.perf_counter() - began, "megabytes": (_status("VmHWM") - idle) / 1e6}


if __name__ == "__main__":
    warnings.simplefilter("ignore", DevsimWarning)
    print(json.dumps(getattr(importlib.import_module(sys.argv[1]), sys.argv[2])(*json.loads(sys.argv[3]))))
