"""NumPy's .npy and .npz. Nothing is ever unpickled."""

from __future__ import annotations

import functools
import math
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from devsim.errors import DevsimError, quote
from devsim.instruments.binary.contents import Contents, Damaged, check_size


def open_npy(path: Path, stack: ExitStack) -> Contents:
    contents = Contents()
    _add(contents, "", lambda: path.open("rb"), path.stat().st_size)
    return contents


def open_npz(path: Path, stack: ExitStack) -> Contents:
    archive, contents = stack.enter_context(zipfile.ZipFile(path)), Contents()
    for entry in archive.infolist():
        _add(
            contents,
            entry.filename.removesuffix(".npy"),
            functools.partial(archive.open, entry),
            entry.file_size,
        )
    return contents


def _add(contents: Contents, name: str, opened: Callable[[], IO[bytes]], size: int) -> None:
    with opened() as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)
        size -= file.tell()
    if dtype.hasobject:
        if not name:
            raise DevsimError(
                "it holds Python objects, and unpickling them could run code. Save plain arrays, with numpy.savez."
            )
        contents.skipped.append(name)
        return
    if size != (expected := math.prod(shape) * dtype.itemsize):
        raise Damaged(f"{quote(name or 'the array')} has {size:,} bytes in place of {expected:,}")

    @functools.cache
    def load() -> np.ndarray:
        check_size(size)
        with opened() as file:
            return npy.read_array(file, allow_pickle=False)

    contents.add("", name, shape, dtype, load)
