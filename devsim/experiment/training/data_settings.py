"""Read the `data` and `tasks` sections of a training experiment."""

from __future__ import annotations

import re
from dataclasses import dataclass

from devsim.config.field import Field
from devsim.data import datasets as data
from devsim.data.tasks import SETTINGS


@dataclass(frozen=True)
class Data:
    name: str
    folder: str | None
    limit: int | None  # training samples per task
    time_axis: int | None = None  # of the stored array; False if it is stated that there is none


@dataclass(frozen=True)
class Tasks:
    kind: str
    count: int
    setting: str


def read_data(section: Field) -> Data:
    section.mapping(("name", "folder", "limit", "time_axis"))
    name, folder, limit = section.get("name", "digits"), section.get("folder"), section.get("limit")
    return Data(
        name.text() if name.text() in data.NAMES else _located(name),
        None if folder.value is None else _located(folder),
        None if limit.value is None else limit.integer(),
        _time_axis(section.get("time_axis")),
    )


def _time_axis(place: Field) -> int | None:
    if place.value is None:
        return None
    word = str(place.value).strip().lower()
    if word in ("false", "no", "none"):
        return False
    if not re.fullmatch(r"-?[0-9]{1,2}", word):
        raise place.wrong(
            "the axis that is time, such as 1 for [samples, time, channels], or false if none is"
        )
    return int(word)


def _located(place: Field) -> str:
    """Return the absolute path or, for the error to come, the text as written."""
    return str(place.path().absolute()) if place.path().exists() else place.text()


def read_tasks(section: Field) -> Tasks:
    section.mapping(("kind", "count", "setting"))
    kind = section.get("kind", "permuted").choice(("permuted", "split"))
    setting = section.get("setting", "task" if kind == "split" else "domain").choice(SETTINGS)
    return Tasks(kind, section.get("count", 5 if section.value else 1).integer(most=100), setting)
