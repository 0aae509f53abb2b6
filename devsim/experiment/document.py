"""An experiment of any kind, as a file or a command line states it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from devsim.config.field import Field, split_assignment
from devsim.config.yaml_file import parse_yaml, read_yaml
from devsim.errors import DevsimError
from devsim.experiment.commands import COMMANDS
from devsim.files import locate
from devsim.physics.profile import Profile, read_profile

FORMAT = 1
EXPERIMENTS = "experiments"

_COMMON = ("format", "kind", "title", "profile", "parameters")
KEYS = {
    "train": (
        *("data", "tasks", "network", "training", "methods", "seeds", "memory_budget"),
        *("spread", "synapses", "check", "controls", "tensorboard", "vary", "scheduler"),
    ),
    "unsupervised": ("data", "network", "stdp", "training", "seeds", "spread", "synapses", "check"),
} | {
    kind: tuple(option.name for option in command.options if option.name not in _COMMON)
    for kind, command in COMMANDS.items()
}
# What a lone value in these sections stands for.
_SHORT_FORMS = {
    "data": "name",
    "tasks": "kind",
    "network": "kind",
    "surrogate": "name",
    "synapses": "profile",
}


@dataclass(frozen=True)
class Document:
    name: str
    kind: str
    settings: Field
    own: Any = None  # the objects that devsim.run was given

    def profile(self) -> Profile:
        return read_profile(self.settings.get("profile")).changed(self.settings.get("parameters"))

    @property
    def varies(self) -> bool:
        return self.kind == "train" and bool(self.settings.get("vary").mapping())

    def title(self, default: str) -> str:
        return self.settings.get("title", default).text()

    def record(self, profile: Any, settings: dict[str, Any], inputs: dict[str, str]) -> dict[str, Any]:
        """Return the head of a run.json. The profile is None if it is yet to be chosen."""
        started = datetime.now(UTC).isoformat(timespec="seconds")
        head = {"kind": self.kind, "name": self.name, "started": started}
        return head | {
            "settings": settings,
            "profile": profile.to_dict() if profile else {},
            "inputs": inputs,
        }


def load_document(name: str, overrides: Sequence[str] = ()) -> Document:
    """Return a built-in experiment or a file, changed by `overrides` such as "training.epochs=2"."""
    path = locate("experiment", name, EXPERIMENTS)
    return document_of(path.stem, read_yaml(path), overrides)


def document_of(name: str, settings: Field, overrides: Sequence[str] = ()) -> Document:
    """Return the experiment that `settings` states, with its keys checked."""
    settings.check_format(FORMAT)
    if {"model", "circuit"} & settings.mapping().keys():
        raise settings.error("this is a profile, not an experiment. Write 'devsim run --set profile=FILE'.")
    kind = settings.get("kind", "train").choice(KEYS)
    for override in overrides:
        key, text = split_assignment(override)
        is_yaml = text.startswith(("[", "{"))
        assign(settings, kind, key, parse_yaml(text, "--set", key=key) if is_yaml else Field(text, "--set"))
    settings.get("kind", kind).choice([kind])
    settings.mapping((*_COMMON, *KEYS[kind]), required=("profile",))
    return Document(name, kind, settings)


def long_form(section: Field) -> Field:
    """Turn `data: digits` into `data: {name: digits}`, and `methods: [none]` into `methods: {none: }`."""
    short = _SHORT_FORMS.get(section.key.rpartition(".")[2])
    if short and isinstance(section.value, str):
        section.value = {short: Field(**vars(section))}
    elif section.key == "methods" and not isinstance(section.value, dict):
        section.value = {
            item.text(): Field(None, item.origin, item.key, item.line) for item in section.items()
        }
    return section


def _names(settings: Field) -> Collection[str]:
    """Return the profile's parameters; none if it cannot be read yet, which is reported once all is set."""
    try:
        return read_profile(settings.get("profile")).parameters
    except DevsimError:
        return ()


def assign(settings: Field, kind: str, key: str, value: Field) -> None:
    """Set a dotted key. One that the experiment does not know belongs to the profile."""
    path = key.split(".", 1 if key.startswith("vary.") else -1)
    if path[0] == "vary" and "vary" not in KEYS[kind]:
        raise value.error(
            f"an experiment of kind {kind} has no 'vary'. Run it once for each value, with --set."
        )
    *parents, last = path if path[0] in (*_COMMON, *KEYS[kind]) else ["parameters", *path]
    if len(parents) > 1 and parents[0] in ("parameters", "spread"):
        # A circuit's names hold dots themselves, as X2.V_th does.
        own = [*parents[1:], last]
        is_key = (
            parents[0] == "parameters"
            and last in ("value", "spread")
            and ".".join(own) not in _names(settings)
        )
        parents, last = ([parents[0], ".".join(own[:-1])], last) if is_key else (parents[:1], ".".join(own))
    section = settings
    for name in parents:
        section.value = entries = section.mapping()
        section = long_form(entries.setdefault(name, Field(None, value.origin, section.key_of(name))))
    section.value = section.mapping() | {last: replace(value, key=section.key_of(last))}
