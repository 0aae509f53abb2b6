"""HDF5, by h5py. Links to other files are never followed."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from devsim.errors import DevsimError, quote
from devsim.instruments.binary.contents import Axis, Contents, Damaged, check_size, joined, text_of

# Attributes, in lower case and without separators.
_UNIT = r"(y|vertical)?units?|unitstring"
_LABELS = r"columns|col(umn)?names|labels|headers?"
_STEP, _START, _X_UNIT = r"xinc(rement)?|wfincrement", r"xorg|xorigin|wfstartoffset", r"xunits?|wfxunitstring"
_GAIN, _OFFSET = r"scalefactor|yinc(rement)?", r"addoffset|yorg|yorigin"


def opened(path: Path, stack: ExitStack) -> Any:
    try:
        import h5py
    except ImportError:
        raise DevsimError("h5py, which reads it, is not installed. Install devsim's 'hdf5' extra.") from None
    return stack.enter_context(h5py.File(path, "r", locking=False))


def members(group: Any) -> Iterator[tuple[str, Any]]:
    import h5py

    for name in group:
        if isinstance(link := group.get(name, getlink=True), h5py.HardLink):
            yield name, group[name]
        elif link is None:
            raise Damaged(f"{quote(name)} is listed, but not there")


def values_of(dataset: Any) -> np.ndarray:
    if dataset.external or dataset.is_virtual:
        raise DevsimError(f"{quote(dataset.name)} keeps its values in other files. Save them in this one.")
    check_size(max(dataset.size, math.prod(dataset.chunks or ())) * dataset.dtype.itemsize)
    if dataset.chunks:
        chunks = math.prod(-(-side // step) for side, step in zip(dataset.shape, dataset.chunks, strict=True))
        is_whole = dataset.id.get_num_chunks() >= chunks
    else:
        is_whole = dataset.id.get_storage_size() > 0
    if not is_whole:  # the library would fill in zeros
        raise Damaged(f"part of {quote(dataset.name)} was never written")
    return np.asarray(dataset[()])


def open_file(path: Path, stack: ExitStack) -> Contents:
    contents = Contents()
    _add_group(contents, "", opened(path, stack), set())
    return contents


def _add_group(contents: Contents, path: str, group: Any, seen: set[Any]) -> None:
    contents.count()
    seen.add(group.id)
    shared = _attributes(group)
    for key, value in shared.items():
        contents.set(path, key, value)
    nodes = dict(members(group))
    for name, node in nodes.items():
        if hasattr(node, "keys"):
            if node.id not in seen:
                _add_group(contents, joined(path, name), node, seen)
        elif getattr(node, "shape", None) is not None:
            # An oscilloscope describes a channel in the group that holds nothing else.
            _add_dataset(contents, path, name, node, (shared if len(nodes) == 1 else {}) | _attributes(node))


def _attributes(node: Any) -> dict[str, Any]:
    return {key: node.attrs[key] for key in node.attrs if key not in ("DIMENSION_LIST", "REFERENCE_LIST")}


def _add_dataset(contents: Contents, group: str, name: str, dataset: Any, attributes: dict[str, Any]) -> None:
    def stated(pattern: str) -> Any:
        found = [
            value
            for key, value in attributes.items()
            if re.fullmatch(pattern, re.sub(r"[_ ]", "", key.lower()))
        ]
        return found[-1] if found else None

    def number(pattern: str, default: float) -> float:
        return default if (value := stated(pattern)) is None else float(np.ravel(value)[0])

    def words(pattern: str) -> list[str]:
        found = [] if (value := stated(pattern)) is None else [text_of(item) for item in np.ravel(value)]
        return [word.strip() for word in found[0].split(",")] if len(found) == 1 else found

    @functools.cache
    def load() -> np.ndarray:
        values = values_of(dataset)
        if values.dtype.kind not in "iuf":
            return values
        if (fill := stated("fillvalue|missingvalue")) is not None:
            values = np.where(values == fill, np.nan, values)
        # Floats beside an oscilloscope's YInc are volts already.
        is_packed = dataset.dtype.kind != "f" or "scale_factor" in attributes
        gain, offset = (number(_GAIN, 1), number(_OFFSET, 0)) if is_packed else (1, 0)
        return values if (gain, offset) == (1, 0) else values.astype(float) * gain + offset

    shape, dtype, units = dataset.shape, dataset.dtype, words(_UNIT)
    axis = None
    if stated(_STEP) is not None:
        axis = Axis(number(_START, 0), number(_STEP, 1), text_of(stated(_X_UNIT)))
    labels = list(dtype.names or words(_LABELS))
    # A table's columns, each with its own unit.
    if dtype.names or (len(shape) == 2 and len(labels) in shape):
        side = 1 if len(shape) == 2 and shape[1] == len(labels) else 0
        for k, label in enumerate(labels):
            part = dtype[label] if dtype.names else dtype
            contents.add(
                joined(group, name),
                label,
                shape + part.shape if dtype.names else (shape[1 - side],),
                part.base,
                lambda k=k: load()[labels[k]] if dtype.names else load().take(k, side),  # type: ignore[misc]
                unit=units[k] if len(units) == len(labels) else "",
                axis=axis,
            )
    elif shape == () and dtype.kind == "O":
        contents.set(group, name, load())
    else:
        contents.add(group, name, shape, dtype, load, unit=", ".join(units), axis=axis)
    for key, value in attributes.items():
        contents.set(joined(group, name), key, value)
