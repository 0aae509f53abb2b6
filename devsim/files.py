"""Where devsim's files live, and how they are written."""

from __future__ import annotations

import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer
import platformdirs

from devsim.errors import DevsimError, quote, suggest

_PACKAGE = Path(__file__).resolve().parent
# Each encoding that is tried, and the codec that then reads the file. More would turn "µA" into Chinese.
_CODECS = {
    "utf_8": "utf_8_sig",
    "cp1252": "cp1252",
    "latin_1": "cp1252",  # for a stray byte that Windows-1252 leaves undefined
    **{wide: wide for wide in ("utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be")},
}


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


def encoding_of(text: bytes, stated: str | None = None) -> str | None:
    """Return the codec for these bytes, which must end between two characters; None if they are no text.

    An encoding that is `stated` is the only one tried.
    """
    # Headings and numbers are messy beside prose, so refuse little but the zero bytes of a wider encoding.
    matches = charset_normalizer.from_bytes(
        text,
        steps=1,
        threshold=3,
        cp_isolation=[stated] if stated else list(_CODECS),
        preemptive_behaviour=False,
        enable_fallback=False,
    )
    fitting = [_CODECS.get(name, name) for match in matches for name in match.could_be_from_charset]
    # UTF-8 first, then Windows-1252: the library ranks as for prose, and would often read "µA" as "ÂµA".
    return min(fitting, key=lambda codec: (codec != "utf_8_sig", codec != "cp1252"), default=None)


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
