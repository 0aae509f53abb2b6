"""Machine code for a model and for the integrator, and the call that joins them."""

from __future__ import annotations

import ctypes
import functools
import struct
import threading
from collections.abc import Callable, Mapping
from importlib import resources
from typing import Any

import numpy as np

from devsim.compiler.implicit import MAX_ITERATIONS
from devsim.compiler.llvm.expressions import functions_text
from devsim.compiler.llvm.jit import Library, cached, object_code
from devsim.compiler.llvm.translate import given_fields, kernel_text
from devsim.solver.equations import Equations
from devsim.solver.kernel.integrator import integrate
from devsim.solver.kernel.run import Run
from devsim.solver.summary import SUMMARY

_FIELDS = given_fields(Run)
_PACKING = struct.Struct("".join("d" if Run.__annotations__[name] == "float" else "q" for name in _FIELDS))


@functools.cache
def _integrator(lanes: int) -> tuple[Library, Callable[[bytes], None]]:
    folders = (resources.files("devsim.solver.kernel"), resources.files("devsim.compiler.llvm"))
    sources = sorted(f.read_bytes() for folder in folders for f in folder.iterdir() if f.name.endswith(".py"))
    identity = b"".join([*sources, repr((lanes, SUMMARY, MAX_ITERATIONS)).encode()])
    library = Library(cached(identity, lambda: object_code(kernel_text(integrate, lanes), optimise=True)))
    return library, ctypes.CFUNCTYPE(None, ctypes.c_char_p)(library.address("kernel"))


def _work_space(equations: Equations) -> dict[str, int]:
    """Return the floats in each work array."""
    shape, entries = equations.shape, len(equations.tables["columns"])
    n, switches, events = shape["moving"], shape["switches"], shape["events"]
    return {
        "now": shape["input"] + 3 + 2 * switches + shape["coefficients"],
        "out": max(map(len, equations.functions.values())),
        **dict.fromkeys(("y", "solved"), shape["size"]),
        **dict.fromkeys(("scale", "terms", "spare"), n),
        "k": 7 * n,
        "dense": 5 * n,
        "ranges": 4 * n,
        "slopes": entries + n,
        "factors": entries,
        "values": shape["width"],
        "seen": 5 * shape["width"],
        "tested": 3 * events + switches,
        "tallies": 8,
        **dict.fromkeys(("side", "margin", "band", "grace", "offset", "sliding", "watched"), switches),
        **dict.fromkeys(("drift_below", "drift_above"), switches),
        **dict.fromkeys(("past", "timers", "step_after"), events),
    }


class Machine:
    """A model, compiled to run `lanes` devices side by side."""

    def __init__(self, equations: Equations, lanes: int) -> None:
        self._lanes, self._integrate = lanes, _integrator(lanes)[1]
        self._library = Library(object_code(functions_text(list(equations.functions.values()), lanes), False))
        addresses = {name: self._library.address(f"f{i}") for i, name in enumerate(equations.functions)}
        actions = [address for name, address in addresses.items() if name.isdigit()]
        self._tables = {
            n: np.array(t, np.int64) for n, t in (equations.tables | {"actions": actions}).items()
        }
        self._fixed = {"live_rates": 0, "live_looks": 0, "lanes": lanes} | addresses | equations.shape
        self._fixed |= {name: table.ctypes.data for name, table in self._tables.items()}
        sizes = _work_space(equations)
        *starts, self._floats = np.cumsum([0, *sizes.values()]).tolist()
        self._offsets = {name: 8 * lanes * start for name, start in zip(sizes, starts, strict=True)}

    def run(self, task: Mapping[str, Any]) -> None:
        """`task` has the rest of `Run`'s fields, with each table as a contiguous array of float64."""
        work = np.zeros(self._floats * self._lanes + 8)
        aligned = -(-work.ctypes.data // 64) * 64
        given = self._fixed | {name: aligned + offset for name, offset in self._offsets.items()}
        given |= {name: v.ctypes.data if isinstance(v, np.ndarray) else v for name, v in task.items()}
        packed = _PACKING.pack(*(given[name] for name in _FIELDS))
        if threading.current_thread() is not threading.main_thread():
            self._integrate(packed)
            return
        # Only the main thread hears Ctrl-C, and only while it runs Python or waits. The worker holds the arrays.
        worker = threading.Thread(target=lambda *_: self._integrate(packed), args=(work, task))
        try:
            worker.start()
            worker.join()
        except BaseException:
            task["stop"].fill(1)
            raise
