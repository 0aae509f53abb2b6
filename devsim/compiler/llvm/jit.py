"""Turn LLVM text into machine code in this process, and keep what is slow to build."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import threading
from collections.abc import Callable
from pathlib import Path

import llvmlite
from llvmlite import binding

from devsim.files import cache_folder, replacing

_lock = threading.RLock()


@functools.cache
def _processor() -> tuple[str, str]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def _machine(level: int) -> binding.TargetMachine:
    name, features = _processor()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(name, features, opt=level, jit=True)


def object_code(text: str, optimise: bool) -> bytes:
    """Straight-line code needs no optimising."""
    with _lock:
        machine, module = _machine(2 if optimise else 1), binding.parse_assembly(text)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if optimise:
            options = binding.create_pipeline_tuning_options(speed_level=1)
            options.loop_vectorization = options.loop_unrolling = False
            builder = binding.create_pass_builder(machine, options)
            builder.getModulePassManager().run(module, builder)
        return machine.emit_object(module)


def _path(identity: bytes) -> Path:
    key = hashlib.sha256(identity + repr((llvmlite.__version__, _processor())).encode())
    return cache_folder() / "solver" / f"{key.hexdigest()[:24]}.o"


def stored(identity: bytes) -> bytes | None:
    """Return the object code that `identity` stands for, if the cache has it and its checksum is right."""
    with contextlib.suppress(OSError):
        found = _path(identity).read_bytes()
        if hashlib.sha256(found[32:]).digest() == found[:32]:
            return found[32:]
    return None


def cached(identity: bytes, build: Callable[[], bytes]) -> bytes:
    with _lock:
        if code := stored(identity):
            return code
        code = build()
        # Without a cache, each process only has to build it again.
        with contextlib.suppress(OSError), replacing(_path(identity)) as scratch:
            scratch.write_bytes(hashlib.sha256(code).digest() + code)
        return code


class Library:
    """Loaded object code. Its addresses hold for as long as it lives."""

    def __init__(self, code: bytes) -> None:
        with _lock:
            self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine(0))
            self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, function: str) -> int:
        with _lock:
            return self._engine.get_function_address(function)
