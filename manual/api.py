"""The site's API pages: one for each public name, from its docstring."""

from __future__ import annotations

import inspect
import json
import re
from typing import Any

import griffe

import devsim
from tests.compatibility.interface import MEMBERS, RESULTS


def public_objects() -> dict[str, Any]:
    """Return what `devsim` offers and the classes of its results, by name."""
    found = {f"devsim.{name}": getattr(devsim, name) for name in devsim.__all__}
    found |= {name: result for name, result in RESULTS.items() if name not in devsim.__all__}
    return dict(sorted(found.items(), key=lambda item: item[0].removeprefix("devsim.").lower()))


def path_of(name: str) -> str:
    """`fit` and `Fit` must not share a file where case does not count."""
    short = name.removeprefix("devsim.")
    return f"api/{'classes/' * short[0].isupper()}{short}.md"


def pages() -> dict[str, str]:
    return {path_of(name): _page(name, value) for name, value in public_objects().items()}


def index() -> str:
    """Return a table of all names, each with its docstring's first sentence."""
    rows = ["| Name | What it is |", "| --- | --- |"]
    for name, value in public_objects().items():
        opening = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())
        rows.append(f"| [`{name}`]({path_of(name)}) | {re.split(r'(?<=[.]) (?=[A-Z])', opening)[0]} |")
    return "\n".join(rows)


def _page(name: str, value: Any) -> str:
    if not inspect.ismodule(value):
        return _directive(name, value, 1)
    inner = [_directive(f"{name}.{each}", getattr(value, each), 2) for each in value.__all__]
    return "\n\n".join([f"# `{name}`", inspect.getdoc(value) or "", *inner])


def _directive(name: str, value: Any, level: int) -> str:
    """Of a class, only the members that the compatibility tests pin are public."""
    short = name.removeprefix("devsim.")
    members = [each for each in MEMBERS.get(short, "").split() if _has_entry(getattr(value, each, None))]
    options = {
        "heading": name,
        "toc_label": short,
        "heading_level": level,
        "members": members or False,
        "inherited_members": members,
        "merge_init_into_class": short not in RESULTS and value is not devsim.Profile,
    }
    return f"::: {value.__module__}.{value.__qualname__}\n    options: {json.dumps(options)}"


def _has_entry(member: Any) -> bool:
    """The class's own docstring describes its plain attributes."""
    return callable(member) or bool(hasattr(member, "__get__") and member.__doc__)


class Commands(griffe.Extension):
    """A `@command` builds its docstring as it is imported, from the options in its annotations."""

    def on_function_instance(self, *, func: griffe.Function, agent: Any, **_: Any) -> None:
        if not any(decorator.callable_path.endswith(".command") for decorator in func.decorators):
            return
        built = griffe.dynamic_import(func.path)
        func.docstring = griffe.Docstring(built.__doc__, parent=func, parser=agent.docstring_parser)
        for parameter in func.parameters:
            parameter.annotation = None  # or the help would stand twice
