"""Tell a binary file's format by its first bytes, and read it."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from devsim.errors import DevsimError
from devsim.instruments.binary import hdf5, lecroy, matlab, numpy_files, spice_raw, tdms
from devsim.instruments.binary.contents import Contents
from devsim.instruments.binary.tables import table_in
from devsim.instruments.table import Table

_HDF5 = b"\x89HDF\r\n\x1a\n"
_Opener = Callable[[Path, ExitStack], Contents]  # what it opens stays open until the table is read


def read_binary(path: Path, sheet: str | None) -> Table | None:
    """Return the file's table, or None if it is of none of these formats."""
    if (found := _format_of(path)) is None:
        return None
    name, opener = found
    try:
        with ExitStack() as stack:
            return table_in(opener(path, stack), str(path), sheet)
    except DevsimError:
        raise
    except Exception as error:  # the libraries raise many kinds
        cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise DevsimError(
            f"it is cut short or damaged, as {name} file ({cause}). Copy it or save it again."
        ) from None


def _format_of(path: Path) -> tuple[str, _Opener] | None:
    try:
        with path.open("rb") as file:
            start = file.read(8200)
    except OSError:
        return None  # the reader of text says why
    suffix = path.suffix.lower()
    if any(start.startswith(_HDF5, offset) for offset in (0, 512, 1024, 2048, 4096, 8192)):
        return ("a MATLAB", matlab.open_hdf5) if start.startswith(b"MATLAB") else ("an HDF5", hdf5.open_file)
    is_version_4 = suffix == ".mat" and start[:4].count(0) >= 2 and start[4:12].count(0) >= 2
    if re.match(rb"MATLAB \d\.\d MAT-file", start) or start[124:128] in matlab.MARKS or is_version_4:
        return "a MATLAB", matlab.open_file
    if start.startswith(b"\x93NUMPY"):
        return "a NumPy", numpy_files.open_npy
    if start.startswith(b"PK\x03\x04") and (suffix == ".npz" or _holds_arrays(path)):
        return "a NumPy", numpy_files.open_npz
    if start.startswith(b"TDSm"):
        return "a TDMS", tdms.open_file
    if b"WAVEDESC\0" in start[:64]:
        return "a LeCroy", lecroy.open_file
    if re.search(
        rb"No\. Variables:\s*\d+\s+No\. Points:|[\r\n]Variables:\s+0\s+\S+\s+[a-z]", start.replace(b"\0", b"")
    ):
        return "a SPICE raw", spice_raw.open_file
    return None


def _holds_arrays(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return all(name.endswith(".npy") for name in archive.namelist())
    except Exception:  # the reader of workbooks says why
        return False
