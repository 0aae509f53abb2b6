"""What a binary file holds, before any of it is unpacked."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from devsim.errors import DevsimError

MAX_BYTES = 2_000_000_000  # unpacked, at 8 bytes a number
MAX_VARIABLES = 100_000


class Damaged(Exception):
    """The file breaks its format's rules. The message says how."""


@dataclass(frozen=True)
class Axis:
    """Evenly spaced values, usually times, that a file keeps as a start and a step."""

    start: float
    step: float
    unit: str = ""
    name: str = ""


@dataclass(frozen=True)
class Variable:
    path: str  # such as "sweep 1/current"
    shape: tuple[int, ...]
    load: Callable[[], Any]
    unit: str = ""
    axis: Axis | None = None
    group: str = ""

    @property
    def name(self) -> str:
        return self.path[len(self.group) :].lstrip("/") if self.group else self.path

    @property
    def sides(self) -> tuple[int, ...]:
        return tuple(side for side in self.shape if side != 1)


@dataclass
class Contents:
    variables: list[Variable] = field(default_factory=list)
    settings: dict[str, dict[str, str]] = field(default_factory=dict)  # by group; "" is the whole file
    skipped: list[str] = field(default_factory=list)  # paths of what is no vector or matrix of numbers
    notes: list[str] = field(default_factory=list)
    _seen: int = 0

    def add(
        self,
        group: str,
        name: str,
        shape: tuple[int, ...],
        dtype: np.dtype,
        load: Callable[[], Any],
        **about: Any,
    ) -> None:
        """Keep an array as a variable, each field of a record as one, and a lone value as a setting."""
        self.count()
        path, size = joined(group, name), math.prod(shape)
        if dtype.names:
            for key in dtype.names:
                part = dtype[key]
                self.add(path, key, shape + part.shape, part.base, lambda key=key: load()[key], **about)  # type: ignore[misc]
        elif size == 1 and dtype.kind in "biufSU" and dtype.itemsize < 10_000:
            self.set(group, name, np.asarray(load()), about.get("unit", ""))
        elif size > 1 and dtype.kind in "biufcMm" and sum(side > 1 for side in shape) <= 2:
            self.variables.append(Variable(path, shape, load, group=group, **about))
        elif size:
            self.skipped.append(path)

    def set(self, group: str, name: str, value: Any, unit: str = "") -> None:
        if text := text_of(value):
            self.settings.setdefault(group, {})[name] = f"{text} {unit}".strip()

    def count(self) -> None:
        self._seen += 1
        if self._seen > MAX_VARIABLES:
            raise DevsimError(f"it holds over {MAX_VARIABLES:,} variables. Save fewer in a file.")


def joined(group: str, name: str) -> str:
    return f"{group}/{name}" if group and name else group or name


def text_of(value: Any) -> str:
    """Return a lone number or string as text, and "" for anything else."""
    if isinstance(value, np.ndarray):
        value = value.ravel()[0] if value.size == 1 else None
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    is_plain = isinstance(value, str | int | float | np.number | np.bool_ | np.datetime64)
    return str(value).strip("\0 ") if is_plain else ""


def check_size(unpacked: int) -> None:
    if unpacked > MAX_BYTES:
        raise DevsimError(
            f"it unpacks to {unpacked / 1e9:.3g} GB, over the limit of {MAX_BYTES / 1e9:g} GB. Save a shorter capture."
        )
