"""Call a kernel that is compiled once, for all models, and kept in the cache."""

from __future__ import annotations

import ctypes
import functools
import inspect
import struct
import typing
from collections.abc import Callable
from importlib import resources
from typing import Any

import numpy as np

from devsim.compiler.llvm.jit import Library, cached, object_code
from devsim.compiler.llvm.translate import given_fields, kernel_text


@functools.cache
def _compiled(kernel: Callable[[Any], None], lanes: int) -> tuple[Library, Any, dict[str, str]]:
    """Return the code, its entry, and each field's letter for `struct`."""
    compiler = sorted(
        f.read_bytes() for f in resources.files(__package__).iterdir() if f.name.endswith(".py")
    )
    source = inspect.getsource(inspect.getmodule(kernel) or kernel)
    identity = b"".join([source.encode(), *compiler, bytes([lanes])])
    library = Library(cached(identity, lambda: object_code(kernel_text(kernel, lanes, {}), optimise=True)))
    argument = next(iter(typing.get_type_hints(kernel).values()))
    letters = {
        name: "d" if argument.__annotations__[name] == "float" else "q" for name in given_fields(argument)
    }
    return library, ctypes.CFUNCTYPE(None, ctypes.c_char_p)(library.address("kernel")), letters


def launch(kernel: Callable[[Any], None], lanes: int, room: int, **fields: Any) -> None:
    """Pass numbers and contiguous arrays. Each field that is left out gets `room` floats of work space."""
    _, entry, letters = _compiled(kernel, lanes)
    work = [name for name in letters if name not in fields]
    fields |= dict(zip(work, np.zeros((len(work), room * lanes)), strict=True))
    values = (each.ctypes.data if isinstance(each, np.ndarray) else each for each in map(fields.get, letters))
    entry(struct.pack("".join(letters.values()), *values))
