"""The user's own network, data, hooks and loss, in place of those that an experiment describes."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from devsim.config.field import Field
from devsim.data.tasks import Task
from devsim.errors import DevsimError, quote, warn_once
from devsim.experiment.document import KEYS
from devsim.learn.anchors import Anchors
from devsim.learn.replay import Replay
from devsim.learn.trainer import Hook
from devsim.physics.profile import Profile

_OFFERED = ("profile", "tasks", "seed")  # to a function that makes a network


@dataclass(frozen=True)
class Own:
    network: nn.Module | Callable[..., nn.Module] | None = None
    data: Any = None  # what `as_task` takes, or the stream of tasks itself
    hooks: Sequence[Hook | Callable[[nn.Module], Hook]] = ()
    loss: Callable[[Tensor, Tensor], Tensor] | None = None

    def __post_init__(self) -> None:
        if not (self.network is None or callable(self.network)):
            raise DevsimError(
                f"run(network): got {quote(self.network)}. Pass a torch module, or a function that makes one."
            )
        for name, parameter in self._arguments().items():
            named = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if named and name not in _OFFERED and parameter.default is parameter.empty:
                raise DevsimError(
                    f"run(network): the function takes {name!r}. Give it only arguments among {', '.join(_OFFERED)}."
                )
        if not all(isinstance(hook, Hook) or callable(hook) for hook in self.hooks):
            raise DevsimError(
                "run(hooks): pass a list of devsim.Hook, or of functions from the network to one."
            )
        if not (self.loss is None or callable(self.loss)):
            raise DevsimError(f"run(loss): got {quote(self.loss)}. Pass a function of the logits and labels.")

    def _arguments(self) -> dict[str, inspect.Parameter]:
        if self.network is None or isinstance(self.network, nn.Module):
            return {}
        return dict(inspect.signature(self.network).parameters)

    @property
    def stream(self) -> list[Task]:
        listed = isinstance(self.data, list | tuple) and all(isinstance(each, Task) for each in self.data)
        return list(self.data) if listed else []

    @property
    def ignores_profile(self) -> bool:
        return self.network is not None and "profile" not in self._arguments()

    def check_reaches(self, settings: Field) -> None:
        """Refuse to vary, and warn of setting, what the user's objects take the place of."""
        replaced = {"network", "synapses", "memory_budget"} if self.network is not None else set()
        replaced |= {"tasks"} if self.stream else set()
        replaced |= {"profile", "parameters", "spread"} if self.ignores_profile else set()
        remedy = "To follow the profile, pass network=lambda profile: ..."
        for key, entry in settings.get("vary").mapping().items():
            section = key.partition(".")[0]
            section = section if section in (*KEYS["train"], "profile") else "parameters"
            if section in replaced or (self.data is not None and key in ("data", "data.name")):
                raise entry.error(f"your own objects take its place, so every point would be alike. {remedy}")
        for key in sorted(replaced & {"parameters", "spread"} & settings.mapping().keys()):
            warn_once(f"run(network): {key!r} plays no part in your own network. {remedy}")

    def new_network(self, profile: Profile, tasks: Sequence[Task], seed: int) -> nn.Module:
        """A module is copied, so that every trial starts from the same weights and the user's stay as they are."""
        assert self.network is not None
        if isinstance(self.network, nn.Module):
            return copy.deepcopy(self.network)
        offered = dict(zip(_OFFERED, (profile, tasks, seed), strict=True))
        net = self.network(**{name: offered[name] for name in self._arguments() if name in offered})
        if not isinstance(net, nn.Module):
            raise DevsimError(f"run(network): the function returned {quote(net)}. Return a torch module.")
        return net

    def hooks_for(self, net: nn.Module) -> list[Hook]:
        return [self._hook_for(hook, net) for hook in self.hooks]

    def _hook_for(self, hook: Hook | Callable[[nn.Module], Hook], net: nn.Module) -> Hook:
        """One that holds the network, or a memory of tasks, must not carry it from trial to trial."""
        if not isinstance(hook, Hook):
            made = hook() if isinstance(hook, type) and not inspect.signature(hook).parameters else hook(net)
            if not isinstance(made, Hook):
                raise DevsimError(f"run(hooks): a function returned {quote(made)}. Return a devsim.Hook.")
            return made
        held = [value for value in vars(hook).values() if isinstance(value, nn.Module)]
        if any(value is self.network for value in held):
            return copy.deepcopy(hook, {id(self.network): net})
        if isinstance(hook, Anchors):
            raise DevsimError(
                f"run(hooks): this {type(hook).__name__} holds a network that is not the one trained. "
                f"Pass what makes one: lambda net: {type(hook).__name__}(net, ...)."
            )
        return copy.deepcopy(hook) if isinstance(hook, Replay) else hook

    def settings(self) -> dict[str, Any] | None:
        """Names alone: a run folder holds no code."""
        found = {
            "network": self.network is not None and _name(self.network),
            "data": self.data is not None,
            "hooks": [_name(hook) for hook in self.hooks],
            "loss": self.loss is not None and _name(self.loss),
        }
        return found if any(found.values()) else None


def _name(thing: Any) -> str:
    return str(getattr(thing, "__name__", type(thing).__name__))
