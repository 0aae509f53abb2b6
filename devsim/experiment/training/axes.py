"""Read the values under a training experiment's `vary`, each in the unit that its key takes."""

from __future__ import annotations

import copy
import math
import re
from dataclasses import dataclass, replace
from typing import Any

from devsim.config.field import Field
from devsim.config.ranges import is_range, read_list, read_values
from devsim.config.units import parse_quantity, si_unit
from devsim.errors import DevsimError
from devsim.experiment.document import Document, assign
from devsim.experiment.training.settings import Experiment, read_experiment

_MAX_POINTS = 10_000


@dataclass(frozen=True)
class Axis:
    values: list[Field]  # as an experiment file would state them
    unit: str  # "1" for plain numbers and for text

    def column(self) -> tuple[str | None, list[Any]]:
        """Return the unit to show (None for text) and the values in SI."""
        written = [value.plain() for value in self.values]
        try:
            numbers = [parse_quantity(value, self.unit) for value in written]
        except DevsimError:
            return None, [str(value) for value in written]
        if any(str(value).endswith("%") for value in written):
            return "%", numbers
        return "" if self.unit == "1" else self.unit.removeprefix("delta_"), numbers


def read_axes(document: Document) -> dict[str, Axis]:
    vary = document.settings.get("vary")
    entries = vary.mapping()
    first = {
        key: replace(entry, value=entry.value.partition(":")[0].strip())
        if is_range(entry)
        else read_list(entry)[0]
        for key, entry in entries.items()
    }
    units = {key: _unit_of(document, first, key) for key in entries}
    values = {
        key: read_values(entry, units[key]) if is_range(entry) else read_list(entry)
        for key, entry in entries.items()
    }
    if (size := math.prod(map(len, values.values()))) > _MAX_POINTS:
        raise vary.error(f"that makes {size:,} trainings. Write {_MAX_POINTS:,} at most.")
    axes = {}
    for key, entry in entries.items():
        fields = list(values[key])
        if is_range(entry):
            symbol = _symbol(first[key].value, units[key])
            fields = [replace(entry, value=f"{number:.12g} {symbol}".strip()) for number in fields]
        axes[key] = Axis(fields, units[key])
    return axes


def experiment_at(document: Document, point: dict[str, Field]) -> Experiment:
    settings = copy.deepcopy(document.settings)
    for key, value in point.items():
        assign(settings, document.kind, key, copy.deepcopy(value))
    return read_experiment(replace(document, settings=settings))


class _UnitFound(Exception):
    pass


class _Probe(Field):
    def quantity(self, unit: str | None, positive: bool = False) -> float:
        raise _UnitFound(unit)


def _unit_of(document: Document, point: dict[str, Field], key: str) -> str:
    """Only a key's own reader knows its unit, so read the experiment until it asks for this quantity."""
    try:
        experiment_at(document, point | {key: _Probe(**vars(point[key]))})
    except _UnitFound as found:
        return found.args[0] or "1"
    return "1"


def _symbol(end: str, unit: str) -> str:
    """Return the SI unit in which a range's end is written, if it is: run.json states the values so."""
    try:
        symbol = si_unit(re.sub(r"^[-+.\d]+([eE][-+]?\d+)?\s*", "", end))[1]
        return symbol if symbol != "1" and parse_quantity(f"1 {symbol}", unit) == 1 else ""
    except DevsimError:
        return ""
