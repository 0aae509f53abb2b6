"""Where devsim's files live, and how they are written."""

from __future__ import annotations

import codecs
import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from devsim.errors import DevsimError, quote, suggest

_PACKAGE = Path(__file__).resolve().parent


def cache_folder() -> Path:
    """Return the folder for compiled kernels and downloads; `DEVSIM_CACHE` overrides it."""
    return Path(os.environ.get("DEVSIM_CACHE") or platformdirs.user_cache_dir("devsim-neuro")).expanduser()


def shipped(folder: str) -> dict[str, Path]:
    """Return the YAML files of a shipped folder, such as "device_profiles", by name."""
    # A wheel holds these folders inside the package, a checkout beside it.
    root = _PACKAGE if (_PACKAGE / folder).is_dir() else _PACKAGE.parent
    return {path.stem: path for path in sorted((root / folder).glob("*.yaml"))}


def locate(kind: str, name: str | os.PathLike[str], folder: str, base: Path | None = None) -> Path:
    """Return the file that `name` means: one shipped in `folder`, or a path relative to `base`."""
    built_in = shipped(folder)
    if isinstance(name, str) and name in built_in:
        return built_in[name]
    path = (base or Path()) / os.path.expanduser(name)
    if not os.path.isfile(path):
        raise DevsimError(
            f"{quote(os.fspath(name), 200)} is neither a built-in {kind} nor a file. "
            f"{suggest(name, built_in)} Or give the path of a YAML file."
        )
    return path


def encoding_of(start: bytes) -> str:
    """Return the encoding of text that starts with these bytes: a Unicode one, or else Windows' own."""
    if (wide := json.detect_encoding(start)).startswith(("utf-16", "utf-32")):
        return wide
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def file_hashes(paths: Iterable[Path]) -> dict[str, str]:
    """Return each file's SHA-256, by its name."""
    hashes: dict[str, str] = {}
    for path in dict.fromkeys(paths):
        with path.open("rb") as file:
            hashes[str(path) if path.name in hashes else path.name] = hashlib.file_digest(
                file, "sha256"
            ).hexdigest()
    return hashes


def check_new(path: str | os.PathLike[str] | None, remedy: str = "Give --out a new name.") -> None:
    if path is not None and os.path.exists(path):
        raise DevsimError(f"{path}: the file exists. {remedy}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path`, by atomic rename, if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text so that readers see the old file or the whole new one."""
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())
