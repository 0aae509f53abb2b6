"""Load a data set, in training, validation and test parts."""

from __future__ import annotations

import os
import zipfile
import zlib
from pathlib import Path

import numpy as np
import torch

from devsim.data import idx
from devsim.data.tasks import Samples, Task
from devsim.errors import DevsimError, quote, suggest
from devsim.files import file_hashes

NAMES = ("digits", *idx.SOURCES)
_DIGITS = Path(__file__).parent / "digits" / "digits.csv.gz"
_DIGITS_CREDIT = "Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak (UCI)"
_NPZ_LAYOUT = "Save arrays 'x' and 'y', or 'x_train', 'y_train', 'x_test' and 'y_test', with numpy.savez."


def load(name: str | os.PathLike[str] = "digits", folder: str | os.PathLike[str] | None = None) -> Task:
    """Return "digits", "mnist", "fashion_mnist" or an .npz file, in training, validation and test parts.

    `folder` holds the IDX files of the two MNISTs; without it they are downloaded once. Images
    are [N, 1, H, W], from 0 to 1. The parts are the same on every call.
    """
    name, credit = os.fspath(name), ""
    if name in idx.SOURCES:
        source = idx.SOURCES[name]
        files, credit = idx.fetch(source) if folder is None else idx.files_in(Path(folder)), source.credit
        arrays = [idx.read(path) for path in files]
        arrays[::2] = [images[:, None] for images in arrays[::2]]
    elif folder is not None:
        raise DevsimError(
            f"{quote(name)} takes no folder. Leave it out, or name one of: {', '.join(idx.SOURCES)}."
        )
    elif name == "digits":
        files, credit = [_DIGITS], _DIGITS_CREDIT
        table = np.loadtxt(_DIGITS, delimiter=",")
        arrays = [table[:, :-1].reshape(-1, 1, 8, 8) / 16, table[:, -1]]
    elif os.path.isfile(name):
        files, arrays = [Path(name)], _read_npz(Path(name))
    else:
        raise DevsimError(
            f"{quote(name, 200)} is neither a data set nor a file. {suggest(name, NAMES)} Or an .npz file."
        )

    parts = [_samples(x, y, files[0]) for x, y in zip(arrays[::2], arrays[1::2], strict=True)]
    if parts[0].x.shape[1:] != parts[-1].x.shape[1:]:
        shapes = [list(part.x.shape[1:]) for part in parts]
        raise DevsimError(f"{files[0]}: training and test samples have shapes {shapes}. Give them one shape.")
    labels = torch.cat([part.y for part in parts]).unique()
    parts = [Samples(part.x, torch.searchsorted(labels, part.y)) for part in parts]
    rest, test = parts if len(parts) == 2 else _hold_out(parts[0], 5)
    train, validation = _hold_out(rest, 6)
    if len(labels) < 2 or not len(validation) or not len(test):
        raise DevsimError(
            f"{files[0]}: too few samples or classes. Give two classes or more, of 10 samples or more."
        )
    hashes = file_hashes(files)
    return Task(Path(name).stem, train, validation, test, len(labels), credit=credit, hashes=hashes)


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


def _samples(x: np.ndarray, y: np.ndarray, origin: Path) -> Samples:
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
