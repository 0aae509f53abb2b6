"""Write and read a run folder. Every file appears by atomic rename."""

from __future__ import annotations

import itertools
import json
import math
import os
import platform
import re
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from devsim.errors import DevsimError, warn_once
from devsim.files import file_hashes, replacing, write_text

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

FORMAT = 1
RECORD = "run.json"
_CHECKSUMS = "checksums"
_FORMULA = r"'*[-=+@\t\r]"


def versions(*packages: str) -> dict[str, str | None]:
    """Return the versions of Python, devsim and `packages`; None for one that is not installed."""
    found: dict[str, str | None] = {"python": platform.python_version()}
    for package in ("devsim-neuro", *packages):
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            found[package] = None
    return found


class RunFolder:
    def __init__(self, path: str | os.PathLike[str], has_checksums: bool = True) -> None:
        self.path = Path(path)
        self.has_checksums = has_checksums  # False if an earlier devsim began it without them

    @staticmethod
    def check_free(out: Path | None) -> None:
        if out is not None and out.exists() and (not out.is_dir() or any(out.iterdir())):
            resume = ", or add --resume to continue it" if _is_unfinished(out) else ""
            raise DevsimError(f"{out}: already holds files. Give --out a new folder{resume}.")

    @classmethod
    def begin(cls, record: dict[str, Any], out: Path | None) -> RunFolder:
        folder = cls.create(out, record["name"])
        folder.write_record(record)
        return folder

    @classmethod
    def reopen(cls, record: dict[str, Any], out: Path | None, unchecked: Collection[str] = ()) -> RunFolder:
        """Return the folder that `begin` made for the same record, whose starting time it takes over.

        The caller compares the settings named in `unchecked`.
        """
        folder = cls.newest(record["name"]) if out is None else cls(out)
        stored = folder.read_record()
        for key in ("settings", "profile", "inputs"):
            now, then = json.loads(json.dumps(record[key])), stored.get(key, {})
            for name in now:
                if not (key == "settings" and name in unchecked) and not _agree(now[name], then.get(name)):
                    raise folder.differs(f"{key}.{name}")
        record["started"] = stored.get("started")
        folder.has_checksums = _CHECKSUMS in stored
        if not folder.has_checksums:
            warn_once(f"{folder.path}: it was begun without checksums, so damage to it may go unnoticed.")
        return folder

    def differs(self, key: str) -> DevsimError:
        return DevsimError(
            f"{self.path}: {key} differs from the run there. Resume with the same "
            "experiment and options, or leave --resume out and give --out a new folder."
        )

    @classmethod
    def create(cls, out: Path | None, name: str) -> RunFolder:
        """Make `out`, which must be new or empty, or else a new folder under runs/."""
        cls.check_free(out)
        if out is not None:
            out.mkdir(parents=True, exist_ok=True)
            return cls(out)
        stem = f"{_slug(name)}-{datetime.now():%Y%m%d-%H%M%S}"
        for attempt in itertools.count(1):
            path = Path("runs") / (stem if attempt == 1 else f"{stem}-{attempt}")
            try:
                path.mkdir(parents=True)
            except FileExistsError:
                continue
            break
        return cls(path)

    @classmethod
    def newest(cls, name: str) -> RunFolder:
        """Return the last folder that `create` chose for `name`."""
        records = sorted(
            Path("runs").glob(f"{_slug(name)}-{'[0-9]' * 8}-*/{RECORD}"), key=lambda path: path.parent.name
        )
        if not records:
            raise DevsimError(f"runs/ holds no run of {name!r} to resume. Name its folder with --out.")
        return cls(records[-1].parent)

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def subfolder(self, name: str) -> RunFolder:
        return RunFolder(self.path / name, self.has_checksums)

    def write_checksum(self, name: str) -> None:
        write_text(self._checksum_path(name), self._checksum_line(name))

    def is_intact(self, name: str) -> bool:
        """Is the file there, and as it was when its checksum was written?"""
        if not self.has(name):
            return False
        if not self._checksum_path(name).is_file():
            return not self.has_checksums
        return self._checksum_path(name).read_bytes() == self._checksum_line(name).encode()

    def remove(self, name: str) -> None:
        """Delete a file and its checksum."""
        (self.path / name).unlink(missing_ok=True)
        self._checksum_path(name).unlink(missing_ok=True)

    def remove_tree(self, name: str) -> None:
        for root in (self.path, self.path / _CHECKSUMS):
            shutil.rmtree(root / name, ignore_errors=True)

    def _checksum_path(self, name: str) -> Path:
        return self.path / _CHECKSUMS / f"{name}.sha256"

    def _checksum_line(self, name: str) -> str:
        """Return what `sha256sum` prints in the run folder."""
        (digest,) = file_hashes([self.path / name]).values()
        return f"{digest}  {name}\n"

    def write_record(self, record: dict[str, Any]) -> None:
        checksums = {_CHECKSUMS: "sha256"} if self.has_checksums else {}
        self.write_json(RECORD, {"format": FORMAT} | checksums | record)

    def read_record(self) -> dict[str, Any]:
        record = self.read_json(RECORD)
        number = record.get("format") if isinstance(record, dict) else None
        if not isinstance(number, int) or number > FORMAT:
            raise DevsimError(
                f"{self.path / RECORD}: format: got {number!r}, but this devsim reads up to {FORMAT}. "
                "Upgrade devsim, or name a folder that it wrote."
            )
        return record

    def write_json(self, name: str, data: Any) -> None:
        write_text(self.path / name, json.dumps(data, indent=1, ensure_ascii=False, allow_nan=False) + "\n")

    def read_json(self, name: str) -> Any:
        return self._read(name, lambda path: json.loads(path.read_bytes()))

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        with replacing(self.path / name) as scratch:
            if name.endswith(".parquet"):
                table.to_parquet(scratch, index=False)
            else:
                _without_formulas(table).to_csv(scratch, index=False, lineterminator="\n")

    def read_table(self, name: str) -> pd.DataFrame:
        import pandas as pd

        if name.endswith(".parquet"):
            return self._read(name, pd.read_parquet)
        text = dict.fromkeys(("layer", "method", "note", "file", "group"), str)
        table = self._read(
            name, lambda path: pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])
        )
        return _with_text_changed(table, f"^'(?={_FORMULA})", "")

    def write_columns(self, name: str, columns: Mapping[str, np.ndarray]) -> None:
        """Write a CSV table of numbers alone, without pandas."""
        from devsim.runs.columns import write_columns

        with replacing(self.path / name) as scratch:
            write_columns(scratch, columns)

    def read_columns(self, name: str, columns: Sequence[str]) -> dict[str, np.ndarray]:
        from devsim.runs.columns import read_columns

        return self._read(name, lambda path: read_columns(path, columns))

    def _read(self, name: str, reader: Callable[[Path], Any]) -> Any:
        path = self.path / name
        try:
            return reader(path)
        except FileNotFoundError:
            raise DevsimError(f"{path}: no such file. Name a whole run folder, as devsim wrote it.") from None
        except (OSError, ValueError, KeyError) as error:
            raise DevsimError(f"{path}: cannot be read ({error}). Restore the file, or run again.") from None


def _agree(now: Any, then: Any) -> bool:
    """The last digits of a derived value, such as an input scale, differ between machines and releases.

    A setting that an earlier release lacked agrees where it is off.
    """
    if isinstance(now, dict) and isinstance(then, dict):
        return now.keys() >= then.keys() and all(_agree(now[key], then.get(key)) for key in now)
    if isinstance(now, list) and isinstance(then, list):
        return len(now) == len(then) and all(map(_agree, now, then))
    if isinstance(now, float) and isinstance(then, float):
        return math.isclose(now, then, rel_tol=1e-9)
    return bool(now == then) or (now is False and then is None)


def _without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Put a quote in front of text that a spreadsheet would run."""
    return _with_text_changed(table, f"^(?={_FORMULA})", "'")


def _with_text_changed(table: pd.DataFrame, pattern: str, new: str) -> pd.DataFrame:
    def changed(value: Any) -> Any:
        return re.sub(pattern, new, value) if isinstance(value, str) else value

    table = (
        table.apply(lambda column: column.map(changed) if column.dtype.kind == "O" else column)
        if len(table)
        else table
    )
    return table.rename(columns=changed)


def _is_unfinished(path: Path) -> bool:
    return (path / RECORD).is_file() and not (path / "report.html").is_file()


def _slug(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)[:60]
