"""MATLAB's .mat: up to version 7 by SciPy, and version 7.3, which is HDF5, by h5py."""

from __future__ import annotations

import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from devsim.instruments.binary import hdf5
from devsim.instruments.binary.contents import Contents, Damaged, check_size, joined

MARKS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}  # version 5's, with the byte order
_MATRIX, _COMPRESSED = 14, 15
_PLAIN = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}  # the elements that hold numbers or characters
_SPARSE, _OPAQUE = 5, 17


def open_file(path: Path, stack: ExitStack) -> Contents:
    from scipy.io import loadmat

    check_size(path.stat().st_size)
    _check(memoryview(path.read_bytes()))
    with warnings.catch_warnings(), path.open("rb") as file:
        warnings.simplefilter("error")  # SciPy only warns of a variable that it cannot read
        warnings.filterwarnings("ignore", "Duplicate variable name")  # it calls every object "None"
        stored = loadmat(file, simplify_cells=True)
    contents = Contents()
    for name, value in stored.items():
        if not name.startswith("__"):
            _add(contents, "", "a MATLAB object" if name == "None" else name, value)
    return contents


def open_hdf5(path: Path, stack: ExitStack) -> Contents:
    contents = Contents()
    for name, node in hdf5.members(hdf5.opened(path, stack)):
        if not name.startswith("#"):
            _add(contents, "", name, _unpacked(node, contents))
    return contents


def _add(contents: Contents, group: str, name: str, value: Any) -> None:
    """A struct is a group, and so are a cell array and an array of structs, whose members count from 1."""
    contents.count()
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim:
        value = list(value.ravel(order="F"))
    if isinstance(value, list) and value and all(_is_record(item, value[0]) for item in value):
        value = {key: np.array([item[key] for item in value]) for key in value[0]}
    if isinstance(value, list) and value and all(isinstance(item, int | float) for item in value):
        value = np.array(value)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        contents.set(group, name, ", ".join(value))
    elif isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            _add(contents, joined(group, name), str(key), item)
    elif isinstance(value, str | int | float):
        contents.set(group, name, value)
    elif isinstance(value, np.ndarray) and not value.dtype.names:
        contents.add(group, name, value.shape, value.dtype, lambda: value)
    elif hasattr(value, "attrs"):  # HDF5 holds it transposed
        contents.add(group, name, value.shape[::-1], _dtype(value), lambda: _values(value))
    else:
        contents.skipped.append(joined(group, name))


def _is_record(item: Any, first: Any) -> bool:
    """Is this one of an array of structs that each hold a row of a table?"""
    if not isinstance(item, dict) or not isinstance(first, dict) or item.keys() != first.keys():
        return False
    return all(isinstance(value, int | float | str) for value in item.values())


def _dtype(dataset: Any) -> np.dtype:
    return np.dtype(complex) if dataset.dtype.names == ("real", "imag") else dataset.dtype


def _values(dataset: Any) -> np.ndarray:
    values = hdf5.values_of(dataset).T
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def _unpacked(node: Any, contents: Contents) -> Any:
    """Return a node of version 7.3 as SciPy returns one of version 5, but with its arrays unread."""
    contents.count()
    attributes = node.attrs
    if "MATLAB_sparse" in attributes or "MATLAB_object_decode" in attributes:
        return None
    if not hasattr(node, "dtype"):
        members = dict(hdf5.members(node))
        fields = {name: _unpacked(member, contents) for name, member in members.items()}
        is_array = all(
            isinstance(fields[name], list) and "MATLAB_class" not in member.attrs
            for name, member in members.items()
        )
        if not is_array:
            return fields
        return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
    if attributes.get("MATLAB_empty"):
        return np.empty(0)
    if node.dtype == object:
        return [_unpacked(node.file[reference], contents) for reference in hdf5.values_of(node).ravel()]
    if attributes.get("MATLAB_class") in (b"char", "char"):
        return (
            hdf5.values_of(node).T.astype("<u2").tobytes().decode("utf_16_le", "replace")
            if node.size < 10_000
            else ""
        )
    return _values(node).item() if node.size == 1 else node


def _check(data: memoryview) -> None:
    """Check the frame of a version 5 file, since SciPy unpacks without a limit and can crash on a wrong tag."""
    if (order := MARKS.get(bytes(data[124:128]))) is None:
        if 0 not in data[:4]:
            raise Damaged("its header is incomplete")
        return
    elements = list(_elements(data[128:], order))
    sizes = [
        8 + struct.unpack(f"{order}4xI", zlib.decompressobj().decompress(part[:4096], 8))[0]
        if kind == _COMPRESSED
        else len(part)
        for kind, part in elements
    ]
    check_size(sum(sizes))
    for (kind, part), size in zip(elements, sizes, strict=True):
        if kind == _COMPRESSED:
            unpacker = zlib.decompressobj()
            [(kind, part)] = _elements(memoryview(unpacker.decompress(part, size + 1)), order)
        if kind != _MATRIX:
            raise Damaged(f"a variable has the tag {kind}")
        _check_matrix(part, order)


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    at = 0
    while at < len(data):
        kind, size = struct.unpack_from(f"{order}II", data, at)
        if kind >> 16:  # up to four bytes share the tag's eight
            yield kind & 0xFFFF, data[at + 4 : at + 8][: kind >> 16]
            at += 8
            continue
        if at + 8 + size > len(data):
            raise Damaged(f"a variable lacks {at + 8 + size - len(data):,} bytes")
        yield kind, data[at + 8 : at + 8 + size]
        at += 8 + size + (0 if kind == _COMPRESSED else -size % 8)


def _check_matrix(data: memoryview, order: str) -> None:
    if not (parts := list(_elements(data, order))):
        return
    [flags] = struct.unpack(f"{order}I4x", parts[0][1])
    kind, is_complex = flags & 0xFF, bool(flags & 0x800)
    inner = [part for tag, part in parts if tag == _MATRIX]
    is_sound = all(tag in _PLAIN or tag == _MATRIX for tag, _ in parts)
    if 4 <= kind <= 15:  # characters or numbers
        is_sound &= not inner and len(parts) == (6 if kind == _SPARSE else 4) + is_complex
    if kind not in (_SPARSE, _OPAQUE):
        sides = np.frombuffer(parts[1][1], f"{order}i4").tolist()
        is_sound &= len(sides) > 1 and min(sides) >= 0 and math.prod(sides) <= len(data)
    if not is_sound:
        raise Damaged("a variable's parts do not fit together")
    for part in inner:
        _check_matrix(part, order)
