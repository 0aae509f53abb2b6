"""What the lone values and attributes around a variable say about it."""

from __future__ import annotations

import itertools
import re

import pandas as pd

from devsim.instruments.binary.contents import Contents, Variable, joined
from devsim.instruments.labels import read_label, read_unit
from devsim.instruments.layout import Heading, Layout
from devsim.instruments.settings import INTERVAL, RATE, START, X_UNIT, Setting, Settings
from devsim.instruments.sheets import Sheet

_ANONYMOUS = r"(?i)data|values?|samples|y|\d+"


def label_of(variable: Variable) -> str:
    """Return the variable's name; "current/data" and the cell "current/2" are named after their group."""
    if variable.group and re.fullmatch(_ANONYMOUS, variable.name):
        group = variable.group.rpartition("/")[2]
        if read_label(group)[0]:
            return group
    return variable.name


def unit_of(variable: Variable, table: list[Variable], contents: Contents) -> str:
    """Return its own unit, or that of a setting such as "current_unit", or a "unit" that can be only its own."""
    if variable.unit:
        return variable.unit
    quantity, in_name = read_label(label := label_of(variable))
    beside = [
        v for v in table if v.group == variable.group and read_label(v.name)[0] not in ("time", "index")
    ]
    for key, text in reversed(_around(contents, variable.group).items()):
        if in_name or not (match := re.fullmatch(r"(.*?)[_ ]?units?|units?[_ ]?(.*)", key.lower())):
            continue
        owner, unit = match[1] or match[2] or "", read_unit(text, quantity)
        if owner in (label.lower(), quantity) and owner:
            return text
        fits = unit and (unit.quantity == quantity if quantity else beside == [variable])
        if owner in ("", "y", "vertical") and fits:
            return text
    return ""


def shared_settings(contents: Contents, variables: list[Variable]) -> dict[str, str]:
    """Return the settings of a table. One on which its variables disagree is listed for each, by its path."""
    each = {variable.path: _around(contents, variable.path) for variable in variables}
    shared: dict[str, str] = {}
    for key in dict.fromkeys(key for own in each.values() for key in own):
        values = {joined(path, key): own[key] for path, own in each.items() if key in own}
        distinct = set(values.values())
        shared |= {key: distinct.pop()} if len(distinct) == 1 else values
    return shared


def as_settings(stated: dict[str, str]) -> Settings:
    """Return them as the rows above a table of text, less the columns' units, which `unit_of` has given out."""
    rows = [
        [key, value]
        for key, value in stated.items()
        if "unit" not in key.lower() or re.fullmatch(X_UNIT, key.lower().replace("_", " "))
    ]
    plain = _settings(rows)
    if not (unit := plain.x_unit()) or unit.name != "s" or unit.factor == 1:
        return plain
    scaled = {entry.key for entry in plain.named(f"{INTERVAL}|{START}") if _is_bare(entry)}
    return _settings(
        [[key, f"{float(text) * unit.factor!r}" if key in scaled else text] for key, text in rows]
    )


def assumes_seconds(settings: Settings) -> bool:
    """Is the time built from a step or a rate that has no unit?"""
    return not settings.x_unit() and any(map(_is_bare, settings.named(f"{INTERVAL}|{RATE}")))


def _is_bare(setting: Setting) -> bool:
    return bool(
        re.fullmatch(r"[\w ]+", setting.key) and re.fullmatch(r"-?[\d.]+(e[-+]\d+)?", setting.values[0])
    )


def _settings(rows: list[list[str]]) -> Settings:
    sheet = Sheet("", rows, [], "", lambda *_: pd.DataFrame())
    return Settings(sheet, Layout(len(rows), 0, (), (), "", Heading()), ".")


def _around(contents: Contents, path: str) -> dict[str, str]:
    """The nearest setting of a name wins."""
    found: dict[str, str] = {}
    for group in itertools.accumulate(path.split("/"), joined, initial=""):
        found |= contents.settings.get(group, {})
    return found
