"""A value from a file or a call that knows where it came from, and checks its own type."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from devsim.config.units import parse_quantity
from devsim.errors import DevsimError, quote, suggest


class LocatedError(DevsimError):
    """An error whose message already begins with its place."""


@dataclass
class Field:
    """`value` is None, a scalar, a list of fields or a dict of fields."""

    value: Any
    origin: str
    key: str = ""
    line: int | None = None
    folder: Path | None = None  # relative paths start here

    @classmethod
    def of(cls, data: Any, origin: str, key: str = "") -> Field:
        """Wrap plain Python data."""
        field = cls(data, origin, key)
        if isinstance(data, Mapping):
            field.value = {str(k): cls.of(v, origin, field.key_of(str(k))) for k, v in data.items()}
        elif isinstance(data, list | tuple):
            field.value = [cls.of(item, origin, f"{key}[{i}]") for i, item in enumerate(data)]
        elif isinstance(data, os.PathLike):
            field.value = os.fspath(data)
        elif getattr(data, "ndim", None) == 0:
            field.value = data.item()
        return field

    def plain(self) -> Any:
        """Return the value as plain lists, dicts and scalars."""
        if isinstance(self.value, dict):
            return {name: entry.plain() for name, entry in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value

    def key_of(self, name: str) -> str:
        name = name if name.isprintable() and len(name) < 60 else quote(name, 60)
        return f"{self.key}.{name}" if self.key else name

    def error(self, problem: str) -> DevsimError:
        place = self.origin if self.line is None else f"{self.origin}, line {self.line}"
        return LocatedError(f"{place}: {self.key}: {problem}" if self.key else f"{place}: {problem}")

    def wrong(self, wanted: str) -> DevsimError:
        came = "nothing" if self.value is None else quote(self.plain())
        return self.error(f"got {came}. Write {wanted}.")

    @contextmanager
    def blame(self) -> Iterator[None]:
        """Put this field's place in front of errors that have none."""
        try:
            yield
        except LocatedError:
            raise
        except DevsimError as error:
            raise self.error(str(error)) from None

    def mapping(
        self, allowed: Collection[str] | None = None, required: Collection[str] = ()
    ) -> dict[str, Field]:
        """Return the entries. An empty field counts as an empty mapping."""
        entries = {} if self.value is None else self.value
        if not isinstance(entries, dict):
            raise self.wrong(
                "'key: value' pairs" + (f" with keys from: {', '.join(allowed)}" if allowed else "")
            )
        for name, entry in entries.items():
            if allowed is not None and name not in allowed:
                comma = " (Inside { }, a comma starts a new key.)" if entry.value is None else ""
                raise entry.error(f"unknown key. {suggest(name, allowed)}{comma}")
        for name in required:
            if name not in entries:
                raise self.error(f"the key {name!r} is missing. Add a line '{name}: ...'.")
        return entries

    def get(self, name: str, default: Any = None) -> Field:
        """Return the entry `name`, or a field in its place that holds `default`."""
        entries = self.mapping()
        if name in entries:
            return entries[name]
        absent = Field.of(default, self.origin, self.key_of(name))
        absent.line, absent.folder = self.line, self.folder
        return absent

    def items(self) -> list[Field]:
        """Return the items of a list. A lone value counts as a list of one."""
        if isinstance(self.value, list):
            return self.value
        return [] if self.value is None else [self]

    def text(self) -> str:
        if not isinstance(self.value, str | Real):
            raise self.wrong("text; put it in quotes if it contains ': '")
        return str(self.value).strip()

    def choice(self, options: Collection[str]) -> str:
        if not isinstance(self.value, str) or self.value.strip() not in options:
            raise self.error(f"got {quote(self.plain())}. {suggest(self.value, options)}")
        return self.value.strip()

    def flag(self) -> bool:
        word = str(self.value).lower()
        if word not in ("true", "false", "yes", "no", "on", "off"):
            raise self.wrong("true or false")
        return word in ("true", "yes", "on")

    def quantity(self, unit: str | None, positive: bool = False) -> float:
        """Return the value in SI."""
        with self.blame():
            number = parse_quantity(self.plain(), unit)
        if positive and number <= 0:
            raise self.wrong("a value above 0")
        return number

    def integer(self, least: int = 1, most: int = 2**31 - 1) -> int:
        wanted = f"a whole number from {least} to {most}"
        try:
            number = self.value if isinstance(self.value, Integral) else parse_quantity(self.value, "1")
        except DevsimError:
            raise self.wrong(wanted) from None
        if isinstance(number, bool) or number != int(number) or not least <= int(number) <= most:
            raise self.wrong(wanted)
        return int(number)

    def path(self) -> Path:
        """Return the value as a path, relative to the file that names it."""
        return (self.folder or Path()) / os.path.expanduser(self.text())

    def check_format(self, newest: int) -> None:
        """Refuse a document that a later devsim wrote. One without a number is format 1."""
        number = self.get("format", 1)
        if number.integer() > newest:
            raise number.error(f"got {number.value}, but this devsim reads up to {newest}. Upgrade devsim.")


def split_assignment(text: str, flag: str = "--set") -> tuple[str, str]:
    """Return the two sides of an option's KEY=VALUE."""
    key, _, value = (part.strip() for part in text.partition("="))
    if not key or not value:
        raise DevsimError(f"{flag}: got {quote(text)}. Write KEY=VALUE, such as C_m=2nF.")
    return key, value
