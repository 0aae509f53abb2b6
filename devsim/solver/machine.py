"""Machine code for a model and for the integrator, and the call that joins them.

The integrator is built once for all models, and calls a model's functions by address. A small model that has been
run for long gets builds of its own: inlined, unrolled, and for many devices in vector lanes. All builds round alike.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import struct
import threading
from collections.abc import Callable, Mapping
from importlib import resources
from typing import Any

import numpy as np

from devsim.compiler.implicit import MAX_ITERATIONS
from devsim.compiler.llvm.expressions import calls_library, functions_text
from devsim.compiler.llvm.jit import Library, cached, object_code, stored
from devsim.compiler.llvm.translate import given_fields, kernel_text
from devsim.compiler.llvm.writer import joined
from devsim.physics.expression import in_order
from devsim.solver.equations import Equations
from devsim.solver.kernel.integrator import integrate
from devsim.solver.kernel.run import Run
from devsim.solver.summary import SUMMARY

_FIELDS = given_fields(Run)
_PACKING = struct.Struct("".join("d" if Run.__annotations__[name] == "float" else "q" for name in _FIELDS))


_LANES = 8
_STEPS_BEFORE_OWN_BUILD = 2_000_000  # they take about as long as the build
_MAX_NODES = 400  # of a model's functions, for a build of its own


@functools.cache
def _identity() -> bytes:
    folders = (resources.files("devsim.solver.kernel"), resources.files("devsim.compiler.llvm"))
    sources = sorted(f.read_bytes() for folder in folders for f in folder.iterdir() if f.name.endswith(".py"))
    return b"".join([*sources, repr((SUMMARY, MAX_ITERATIONS)).encode()])


class _Kernel:
    def __init__(self, code: bytes) -> None:
        self._library = Library(code)
        self.call = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(self._library.address("kernel"))


@functools.cache
def _general() -> _Kernel:
    return _Kernel(cached(_identity(), lambda: object_code(kernel_text(integrate, 1, {}), optimise=True)))


def _work_space(equations: Equations) -> dict[str, int]:
    """Return the floats in each work array."""
    shape, entries = equations.shape, len(equations.tables["columns"])
    n, switches, events = shape["moving"], shape["switches"], shape["events"]
    return {
        "now": shape["input"] + 3 + 2 * switches + shape["coefficients"],
        "out": max(map(len, equations.functions.values())),
        **dict.fromkeys(("y", "solved"), shape["size"]),
        **dict.fromkeys(("scale", "terms", "kin_size", "noise", "spare"), n),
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
    """A compiled model."""

    def __init__(self, equations: Equations) -> None:
        self._equations, self._functions = equations, list(equations.functions.values())
        self._text = functions_text(self._functions, 1)
        self._library = Library(object_code(self._text, optimise=False))
        fields = self._fields(self._library.address)
        self._tables = {
            name: np.array(table, np.int64) for name, table in fields.items() if isinstance(table, tuple)
        }
        self._fixed = fields | {name: table.ctypes.data for name, table in self._tables.items()}
        self._sizes = _work_space(equations)
        # Time spent in the maths library is beyond the reach of a better build.
        self._is_small = len(in_order(itertools.chain(*self._functions))) <= _MAX_NODES
        self._is_small &= not calls_library(equations.functions["rates"] + equations.functions["newton"])
        self._own: dict[int, _Kernel | None] = {}
        self._steps = 0.0
        self._building = threading.Lock()

    def _fields(self, address: Callable[[str], Any]) -> dict[str, Any]:
        addresses = {name: address(f"f{i}") for i, name in enumerate(self._equations.functions)}
        tables = self._equations.tables | {"actions": [a for name, a in addresses.items() if name.isdigit()]}
        fields = {"live_rates": 0, "live_looks": 0, "probes": 0} | addresses | self._equations.shape
        return fields | {name: tuple(table) for name, table in tables.items()}

    def _own_kernel(self, lanes: int) -> _Kernel | None:
        """Return the model's own build, if it is in the cache or worth making by now."""
        due = self._steps >= _STEPS_BEFORE_OWN_BUILD
        with self._building:
            if self._is_small and (lanes not in self._own or (due and not self._own[lanes])):
                known = self._fields(str) | self._sizes
                identity = _identity() + repr((lanes, known, self._text)).encode()

                def build() -> bytes:
                    texts = (
                        kernel_text(integrate, lanes, known),
                        functions_text(self._functions, lanes, inlined=True),
                    )
                    return object_code(joined(*texts), optimise=True)

                code = cached(identity, build) if due else stored(identity)
                self._own[lanes] = _Kernel(code) if code else None
            return self._own.get(lanes)

    def run(self, task: Mapping[str, Any]) -> None:
        """`task` has the rest of `Run`'s fields, with each table as a contiguous array of float64."""
        lanes = _LANES if task["devices"] >= _LANES // 2 else 1
        own, work = self._own_kernel(lanes), np.zeros(sum(self._sizes.values()))
        starts = itertools.accumulate((8 * size for size in self._sizes.values()), initial=work.ctypes.data)
        given = self._fixed | dict(zip(self._sizes, starts, strict=False)) | {"lanes": lanes if own else 1}
        given |= {name: v.ctypes.data if isinstance(v, np.ndarray) else v for name, v in task.items()}
        packed, kernel = _PACKING.pack(*(given[name] for name in _FIELDS)), own or _general()
        if threading.current_thread() is threading.main_thread():
            # It hears Ctrl-C only while it runs Python or waits. The worker keeps the memory alive until it stops.
            worker = threading.Thread(target=lambda *_: kernel.call(packed), args=(self, work, task))
            try:
                worker.start()
                worker.join()
            except BaseException:
                task["stop"].fill(1)
                raise
        else:
            kernel.call(packed)
        self._steps += task["summaries"]["steps"].sum()
