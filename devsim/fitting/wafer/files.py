"""Which files are fitted one by one, and the device that each is of."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from devsim.config.field import Field
from devsim.errors import quote
from devsim.fitting.problem import PER_FILE
from devsim.runs.folder import RECORD


@dataclass(frozen=True)
class WaferFile:
    position: int
    name: str  # unique
    group: str | None  # its device
    path: Path | None  # None for a DataFrame
    entry: Field  # as an item of a single fit's `data`


def asks_for_each(settings: Field) -> bool:
    """Also refuse what makes sense only with `each`, or only without."""
    if (each := settings.get("each")).value is not None and each.flag():
        if settings.get("hold_out").items():
            raise settings.get("hold_out").error(
                "with --each, every file is fitted alone. Leave one of them out."
            )
        return True
    for key in ("group", "processes", "scheduler"):
        if settings.get(key).value is not None:
            raise settings.get(key).error("it is for fitting each file alone. Add --each, or leave it out.")
    for source in map(_source_of, settings.get("data").items()):
        if isinstance(source.value, str) and source.path().is_dir():
            raise source.error(
                f"{quote(source.value)} is a folder. Add --each to fit its files one by one, or name "
                "those to fit jointly."
            )
    return False


def read_files(settings: Field) -> list[WaferFile]:
    found = [each for entry in settings.get("data").items() for each in _expanded(entry)]
    found = list({path or name: (name, path, entry) for name, path, entry in found}.values())
    if not found:
        raise settings.get("data").wrong("a folder that holds measurements, or their files")
    taken = Counter(name for name, _, _ in found)
    names = [str(path) if taken[name] > 1 else name for name, path, _ in found]
    groups = _groups(settings.get("group"), names)
    return [WaferFile(k, names[k], groups[k], path, entry) for k, (_, path, entry) in enumerate(found)]


def _source_of(entry: Field) -> Field:
    return entry.get("file") if isinstance(entry.value, dict) else entry


def _expanded(entry: Field) -> Iterator[tuple[str, Path | None, Field]]:
    """A folder's files all get its own options."""
    is_mapping, source = isinstance(entry.value, dict), _source_of(entry)
    own = entry.mapping(("file", "parameters", *PER_FILE), required=("file",)) if is_mapping else {}
    if isinstance(source.value, pd.DataFrame):
        yield source.key, None, replace(entry, value=own | {"file": source})
        return
    if not (root := source.path().absolute()).exists():
        raise source.error(f"there is no file or folder {quote(source.value, 200)}. Check the path.")
    for path in _within(root) if root.is_dir() else [root]:
        name = path.relative_to(root).as_posix() if root.is_dir() else path.name
        yield name, path, replace(entry, value=own | {"file": replace(source, value=str(path))})


def _within(folder: Path) -> Iterator[Path]:
    """Cycle 2 comes before cycle 10. Hidden files and run folders are no measurements."""

    def naturally(path: Path) -> tuple[list[str | int], str]:
        return [int(p) if k % 2 else p for k, p in enumerate(re.split(r"(\d+)", path.name))], path.name

    for path in sorted(folder.iterdir(), key=naturally):
        if path.name.startswith((".", "~$")):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not (path / RECORD).exists():
            yield from _within(path)


def _groups(given: Field, names: list[str]) -> list[str | None]:
    if given.value is None:
        return [None] * len(names)
    example = r"such as 'Dev(\d+)'"
    try:
        pattern = re.compile(given.text())
    except re.error as error:
        raise given.wrong(f"a regular expression, {example} (here: {error})") from None
    if not pattern.groups:
        raise given.wrong(f"the part that names the device in parentheses, {example}")
    groups = [(match[1] or None) if (match := pattern.search(name)) else None for name in names]
    if not any(groups):
        raise given.wrong(f"a pattern that is found in the files' names, such as {quote(names[0], 200)}")
    return groups
