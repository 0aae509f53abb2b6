"""Load a data set, in training, validation and test parts."""

from __future__ import annotations

import hashlib
import os
import zipfile
import zlib
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from devsim.data import idx, temporal_order
from devsim.data.loaders import is_pair_of_arrays, read_whole
from devsim.data.tasks import Samples, Task
from devsim.errors import DevsimError, quote, suggest
from devsim.files import file_hashes

_IMAGES = ("digits", *idx.SOURCES)
NAMES = (*_IMAGES, "temporal_order")
_DIGITS = Path(__file__).parent / "digits" / "digits.csv.gz"
_DIGITS_CREDIT = "Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak (UCI)"
_NPZ_LAYOUT = "Save arrays 'x' and 'y', or 'x_train', 'y_train', 'x_test' and 'y_test', with numpy.savez."


def load(
    name: str | os.PathLike[str] = "digits",
    folder: str | os.PathLike[str] | None = None,
    *,
    time_axis: int | None = None,
) -> Task:
    """Return a data set as a `Task`, in training, validation and test parts that are the same on every call.

    Where there is no test part, a fifth of each class becomes one. A sixth of the rest is for validation. Classes
    are renumbered from 0, in order. `uint8` values are divided by 255, unless they are all 0 or 1. The built-in
    images are `[N, 1, H, W]`, from 0 to 1.

    Args:
        name: `"digits"`, `"mnist"`, `"fashion_mnist"`, `"temporal_order"`, or the path of an `.npz` file with the
            arrays `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`.
        folder: Where the IDX files of one of the two MNISTs are. Without it they are looked for under
            `/usr/share/datasets`, and else downloaded once and checked against their checksums.
        time_axis: The axis of the stored array that is time. The samples then come as sequences, `[N, T, ...]`.
            Images are stored as `[N, H, W]`, so 1 reads them row by row. False says that no axis is time.
    """
    name, credit = os.fspath(name), ""
    if name in idx.SOURCES:
        source = idx.SOURCES[name]
        files, credit = idx.fetch(source) if folder is None else idx.files_in(Path(folder)), source.credit
        arrays = [idx.read(path) for path in files]
    elif folder is not None:
        raise DevsimError(
            f"{quote(name)} takes no folder. Leave it out, or name one of: {', '.join(idx.SOURCES)}."
        )
    elif name == "digits":
        files, credit = [_DIGITS], _DIGITS_CREDIT
        table = np.loadtxt(_DIGITS, delimiter=",")
        arrays = [table[:, :-1].reshape(-1, 8, 8) / 16, table[:, -1]]
    elif name == "temporal_order":
        files, credit, arrays = [], temporal_order.CREDIT, temporal_order.arrays()
        time_axis = 1 if time_axis is None else time_axis
    elif os.path.isfile(name):
        files, arrays = [Path(name)], _read_npz(Path(name))
    else:
        raise DevsimError(
            f"{quote(name, 200)} is neither a data set nor a file. {suggest(name, NAMES)} Or an .npz file."
        )
    if name in _IMAGES and (time_axis is None or time_axis is False):
        arrays[::2], time_axis = [images[:, None] for images in arrays[::2]], False
    task = _task(Path(name).stem, arrays, time_axis, files[0] if files else name)
    return replace(task, credit=credit, hashes=file_hashes(files) or _hash_of(name, arrays))


def as_task(source: Any, *, time_axis: int | None = None, name: str = "data") -> Task:
    """Return your own data as a `Task`, read into memory and divided into parts as `load` does.

    Args:
        source: A torch `Dataset` or `DataLoader` of `(x, y)`, a pair of arrays `(x, y)`, or a pair `(train, test)`
            of any of those. `x` is `[N, ...]`, and `y` holds class numbers, `[N]`. A `Task` is returned as it is.
        time_axis: The axis that is time, counted as in a batch, whose axis 0 holds the samples. False says that
            no axis is time.
        name: The task's name in reports and messages.
    """
    if isinstance(source, Task):
        if time_axis is not None and source.sequential is not (time_axis is not False):
            return _restated(source, time_axis)
        return source
    split = isinstance(source, tuple | list) and len(source) == 2 and not is_pair_of_arrays(source)
    arrays = [array for part in (source if split else [source]) for array in _arrays_of(part)]
    return replace(_task(name, arrays, time_axis, "as_task"), hashes=_hash_of(name, arrays))


def _restated(task: Task, time_axis: int) -> Task:
    if task.sequential is not None or time_axis not in (False, 1):
        raise DevsimError(
            f"as_task: got time_axis={time_axis!r} for a finished Task. Give it where the data is loaded."
        )
    return replace(task, sequential=time_axis is not False)


def _arrays_of(source: Any) -> list[np.ndarray]:
    if isinstance(source, Dataset | DataLoader):
        source = (whole := read_whole(source)).x, whole.y
    if not is_pair_of_arrays(source):
        raise DevsimError(
            f"as_task: got a {type(source).__name__}. Pass a torch Dataset or DataLoader, arrays (x, y), or a pair "
            "(train, test) of those."
        )
    # NumPy has no bfloat16.
    tensors = [a.float() if isinstance(a, Tensor) and a.is_floating_point() else a for a in source]
    return [a.numpy(force=True) if isinstance(a, Tensor) else np.asarray(a) for a in tensors]


def _hash_of(name: str, arrays: list[np.ndarray]) -> dict[str, str]:
    """Stands in for a file's, so that a run is not resumed on other data."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array, np.float32).data)
    return {name: digest.hexdigest()}


def _task(name: str, arrays: list[np.ndarray], time_axis: int | None, origin: Path | str) -> Task:
    """`arrays` are x and y, or those of the training and then of the test part."""
    sequential = None if time_axis is None else time_axis is not False
    inputs = [_time_second(x, time_axis, origin) if sequential else x for x in arrays[::2]]
    parts = [_samples(x, y, origin) for x, y in zip(inputs, arrays[1::2], strict=True)]
    if parts[0].x.shape[1:] != parts[-1].x.shape[1:]:
        shapes = [list(part.x.shape[1:]) for part in parts]
        raise DevsimError(f"{origin}: training and test samples have shapes {shapes}. Give them one shape.")
    labels = torch.cat([part.y for part in parts]).unique()
    parts = [Samples(part.x, torch.searchsorted(labels, part.y)) for part in parts]
    rest, test = parts if len(parts) == 2 else _hold_out(parts[0], 5)
    train, validation = _hold_out(rest, 6)
    if len(labels) < 2 or not len(validation) or not len(test):
        raise DevsimError(
            f"{origin}: too few samples or classes. Give two classes or more, of 10 samples or more."
        )
    return Task(name, train, validation, test, len(labels), sequential=sequential)


def _time_second(x: np.ndarray, axis: Any, origin: Path | str) -> np.ndarray:
    """Return x as [N, T, C, ...]. The samples are along the first axis that is not time."""
    if (
        isinstance(axis, bool)
        or not isinstance(axis, Integral)
        or x.ndim < 2
        or not -x.ndim <= int(axis) < x.ndim
    ):
        raise DevsimError(
            f"{origin}: got time_axis {quote(axis)} for x of shape {list(x.shape)}. Write the number of one of its "
            "axes, such as 1 for [samples, time, channels]."
        )
    x = np.moveaxis(x, int(axis), 1)
    return np.ascontiguousarray(x if x.ndim > 2 else x[..., None])


def _read_npz(path: Path) -> list[np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            by_key = {key.lower(): key for key in archive.files}
            for keys in (("x_train", "y_train", "x_test", "y_test"), ("x", "y")):
                if all(key in by_key for key in keys):
                    return [archive[by_key[key]] for key in keys]
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise DevsimError(f"{path}: not an .npz file of plain arrays. {_NPZ_LAYOUT}") from None
    raise DevsimError(f"{path}: got the arrays {quote(list(by_key.values()))}. {_NPZ_LAYOUT}")


def _samples(x: np.ndarray, y: np.ndarray, origin: Path | str) -> Samples:
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if (
        x.ndim < 2
        or y.ndim != 1
        or len(x) != len(y)
        or not x.size
        or {x.dtype.kind, y.dtype.kind} - set("biuf")
    ):
        raise DevsimError(
            f"{origin}: got x {list(x.shape)} of {x.dtype} and y {list(y.shape)} of {y.dtype}. "
            "Give numbers: x [N, ...] and one class number for each sample, y [N]."
        )
    values = x.astype(np.float32)
    bad = ~np.isfinite(values).reshape(len(x), -1).all(1) | ~np.isfinite(y) | (y != np.floor(y.astype(float)))
    if bad.any():
        rows = quote(np.flatnonzero(bad)[:10].tolist())
        raise DevsimError(
            f"{origin}: samples {rows} are not finite, or their class is not whole. Remove them."
        )
    # Bytes are pixels, unless they are spikes.
    values /= 255 if x.dtype == np.uint8 and x.max() > 1 else 1
    return Samples(torch.from_numpy(values), torch.from_numpy(y.astype(np.int64)))


def _hold_out(samples: Samples, every: int) -> tuple[Samples, Samples]:
    """Set one in `every` samples of each class aside, and shuffle both parts."""
    order = torch.from_numpy(np.random.RandomState(0).permutation(len(samples)))
    aside = torch.zeros(len(samples), dtype=torch.bool)
    aside[samples.y[order].argsort(stable=True)[every - 1 :: every]] = True
    return samples.take(order[~aside]), samples.take(order[aside])
