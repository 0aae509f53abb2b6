"""The continual-learning methods of an experiment: their settings, and their hooks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from torch import nn

from devsim.config.field import Field
from devsim.experiment.document import long_form
from devsim.learn.ewc import EWC, LABELS
from devsim.learn.metaplasticity import Metaplasticity
from devsim.learn.replay import Replay
from devsim.learn.synaptic_intelligence import SynapticIntelligence
from devsim.learn.trainer import Hook

_EWC = {"strength": [1e2, 1e3, 1e4, 1e5], "samples": 512, "labels": "model"}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "none": {},
    "ewc": _EWC,
    "online_ewc": _EWC | {"decay": 1},
    "si": {"strength": [1, 10, 100, 1e3, 1e4], "damping": 0.1},
    "metaplasticity": {"strength": [0.3, 0.6, 1.2, 2.5, 5], "bound": 3},
    "replay": {"samples": 1000},
    "joint": {},
}


@dataclass(frozen=True)
class Method:
    name: str
    strengths: tuple[float, ...]  # the candidates; none for a method without one
    options: dict[str, Any]  # of its hook

    def settings(self) -> dict[str, Any]:
        return ({"strength": self.strengths} if self.strengths else {}) | self.options

    def hook(self, net: nn.Module, strength: float | None) -> Hook:
        if self.name == "none":
            return Hook()
        if strength is None:
            return Replay(self.options.get("samples"))
        if self.name == "metaplasticity":
            return Metaplasticity(net, strength, **self.options)
        if self.name == "si":
            return SynapticIntelligence(net, strength, **self.options)
        return EWC(net, strength, online=self.name == "online_ewc", **self.options)


def read_methods(section: Field) -> dict[str, Method]:
    methods = {name: _method(name, spec) for name, spec in long_form(section).mapping(_DEFAULTS).items()}
    if not methods:
        raise section.wrong("at least one method, such as [none, ewc]")
    return methods


def _method(name: str, spec: Field) -> Method:
    spec.mapping(_DEFAULTS[name])
    given = {key: spec.get(key, default) for key, default in _DEFAULTS[name].items()}
    strengths: tuple[float, ...] = ()
    if candidates := given.pop("strength", None):
        strengths = tuple(dict.fromkeys(item.quantity("1", positive=True) for item in candidates.items()))
        if not strengths:
            raise candidates.wrong("a strength, or a list to choose from on validation data")
    if "decay" in given and not 0 <= given["decay"].quantity("1") <= 1:
        raise given["decay"].wrong("a share from 0 to 1")
    readers: dict[str, Any] = {
        "samples": Field.integer,
        "labels": lambda field: field.choice(LABELS),
        "decay": lambda field: field.quantity("1"),
        "bound": lambda field: field.quantity("1", positive=True),
        "damping": lambda field: field.quantity("1", positive=True),
    }
    return Method(name, strengths, {key: readers[key](field) for key, field in given.items()})
