"""MNIST and Fashion-MNIST: find or download their IDX files, and read them."""

from __future__ import annotations

import gzip
import math
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from devsim.errors import DevsimError
from devsim.files import cache_folder

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_SYSTEM_FOLDER = Path("/usr/share/datasets")  # where Debian's packages put them


@dataclass(frozen=True)
class Source:
    folder: str
    credit: str
    url: str
    md5: tuple[str, ...]  # of the gzipped `FILES`, as published with them


SOURCES = {
    "mnist": Source(
        "mnist",
        "MNIST, by Y. LeCun, C. Cortes and C. Burges",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion_mnist": Source(
        "fashion-mnist",
        "Fashion-MNIST, by H. Xiao, K. Rasul and R. Vollgraf (Zalando Research)",
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        (
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}


def _find(folder: Path, name: str) -> Path | None:
    spellings = (name + ".gz", name, name.replace("-idx", ".idx"))
    return next((folder / spelling for spelling in spellings if (folder / spelling).is_file()), None)


def files_in(folder: Path) -> list[Path]:
    """Return the four files of a data set, gzipped or not."""
    found = {name: _find(folder, name) for name in FILES}
    if missing := [name for name, path in found.items() if path is None]:
        raise DevsimError(f"{folder}: {missing[0]} is missing. Name a folder that holds {', '.join(FILES)}.")
    return [path for path in found.values() if path]


def fetch(source: Source) -> list[Path]:
    """Return the files from the system's copy or the cache, downloading what is missing."""
    if all(_find(_SYSTEM_FOLDER / source.folder, name) for name in FILES):
        return files_in(_SYSTEM_FOLDER / source.folder)
    import pooch  # here, since it is slow to load and most runs download nothing

    folder = cache_folder() / "data" / source.folder
    for name, md5 in zip(FILES, source.md5, strict=True):
        url = f"{source.url}{name}.gz"
        try:
            pooch.retrieve(url, f"md5:{md5}", f"{name}.gz", folder)
        except (OSError, ValueError) as error:  # ValueError: the wrong checksum
            raise DevsimError(
                f"{url}: the download failed ({error}). "
                "Try again, or fetch the four IDX files yourself and give their folder as the data's 'folder'."
            ) from None
    return files_in(folder)


def read(path: Path) -> np.ndarray:
    """Return an IDX file of unsigned bytes as an array."""
    try:
        raw = path.read_bytes()
        raw = gzip.decompress(raw) if raw[:2] == b"\x1f\x8b" else raw
        shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4).tolist()
        if raw[:3] != b"\0\0\x08" or len(raw) != 4 + 4 * len(shape) + math.prod(shape):
            raise ValueError("its header does not match its size")
    except (OSError, EOFError, ValueError, IndexError, zlib.error) as error:
        raise DevsimError(f"{path}: not a whole IDX file of bytes ({error}). Fetch it again.") from None
    return np.frombuffer(raw, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
