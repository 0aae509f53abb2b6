"""The one YAML reader: strict, bounded, and with a line number on every value.

Scalars stay text until a schema asks for a type, so YAML 1.1's readings of `3e-6`, `010`,
`1:30` and `no` never apply.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from devsim.config.field import Field
from devsim.errors import DevsimError, quote
from devsim.files import encoding_of

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_ALIASES = 100
MAX_VALUES = 50_000  # counted with aliases expanded


def read_yaml(path: Path) -> Field:
    """Return the one document of a YAML file."""
    try:
        with path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise DevsimError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if len(raw) > MAX_BYTES:
        raise DevsimError(f"{path}: larger than {MAX_BYTES // 1024} KiB. Check that this is the right file.")
    document = parse_yaml(_decode(raw, path), str(path), path.resolve().parent)
    if document.value is None:
        raise DevsimError(f"{path}: the file is empty. Start it with 'format: 1'.")
    return document


def parse_yaml(text: str, origin: str, folder: Path | None = None, key: str = "") -> Field:
    """Return the one document of a YAML text. `origin` and `key` name it in messages."""
    try:
        return _Builder(text, origin, folder).document(key)
    except yaml.MarkedYAMLError as error:
        unclosed = "<stream end>" in str(error.problem) or "simple key" in str(error.context)
        mark = (error.context_mark if unclosed else None) or error.problem_mark
        line = mark.line + 1 if mark else 1
        written = quote("".join(text.splitlines()[line - 1 : line]).strip())
        raise DevsimError(
            f"{origin}, line {line}: not valid YAML ({error.problem}), at {written}. Write 'key: value', "
            "indent with spaces and not tabs, and quote text that contains ': ' or ' #'."
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise DevsimError(f"{origin}, line {line}: a control character. Save it as UTF-8 text.") from None


def dump_yaml(data: dict[str, Any]) -> str:
    """Return YAML text that `parse_yaml` reads back with every float exact."""
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=110)


def _decode(raw: bytes, path: Path) -> str:
    if encoding := encoding_of(raw):
        with suppress(UnicodeDecodeError):
            # Text pasted from a web page has no-break spaces, which YAML does not count as spaces.
            return raw.decode(encoding).rstrip("\x1a").replace("\N{NO-BREAK SPACE}", " ")
    raise DevsimError(f"{path}: not a text file. Save it as UTF-8.")


class _Builder:
    """Builds fields from parser events, and stops as soon as a limit is passed."""

    def __init__(self, text: str, origin: str, folder: Path | None) -> None:
        self.events = yaml.parse(text, Loader=yaml.BaseLoader)
        self.origin, self.folder = origin, folder
        self.anchors: dict[str, tuple[Field, int]] = {}
        self.aliases = self.values = 0

    def document(self, key: str) -> Field:
        found = Field(None, self.origin, key)
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                document = self.node(event, key, 0)
                if found.value is None:
                    found = document
                elif document.value is not None:
                    raise document.error("a second document. Keep one per file: remove the '---' line.")
        return found

    def node(self, event: Any, key: str, depth: int) -> Field:
        field = Field(None, self.origin, key, event.start_mark.line + 1, self.folder)
        before = self.values
        self.count(1, field)
        if depth > MAX_DEPTH:
            raise field.error(f"nested more than {MAX_DEPTH} levels deep. Flatten it.")
        if isinstance(event, yaml.AliasEvent):
            field.value = self.alias(event.anchor, field)
            return field
        if event.tag:
            raise field.error(f"the tag {quote(event.tag)} is not allowed. Write a plain value.")
        if isinstance(event, yaml.ScalarEvent):
            empty = not event.style and event.value in ("", "~", "null", "Null", "NULL")
            field.value = None if empty else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            field.value = []
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                field.value.append(self.node(item, f"{key}[{len(field.value)}]", depth + 1))
        else:
            field.value = self.mapping(field, depth)
        if event.anchor:
            self.anchors[event.anchor] = field, self.values - before
        return field

    def mapping(self, field: Field, depth: int) -> dict[str, Field]:
        entries: dict[str, Field] = {}
        merged: dict[str, Field] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            label = self.node(event, field.key, depth + 1)
            name = label.text()
            entry = self.node(next(self.events), field.key_of(name), depth + 1)
            entry.line = label.line
            if name in entries:
                raise entry.error(f"this key is also on line {entries[name].line}. Keep one of them.")
            if name == "<<":
                merged |= entry.mapping()
            else:
                entries[name] = entry
        return merged | entries

    def alias(self, anchor: str | None, field: Field) -> Any:
        self.aliases += 1
        if self.aliases > MAX_ALIASES:
            raise field.error(f"more than {MAX_ALIASES} aliases. Write the values out.")
        if anchor not in self.anchors:
            raise field.error(f"the alias {quote(anchor)} has no finished anchor above it. Write the value.")
        target, size = self.anchors[anchor]
        self.count(size, field)
        return target.value

    def count(self, values: int, field: Field) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            raise field.error(f"more than {MAX_VALUES} values once aliases are expanded. Write fewer.")
