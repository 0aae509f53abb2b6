"""Networks of the same shape without the device's spikes, or without its memory, to set beside a result."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from devsim.nn.neurons import Neurons
from devsim.nn.time import held_source, repeated

NON_SPIKING, MEMORYLESS = CONTROLS = ("non_spiking", "memoryless")
_LEAST_GAIN = 0.01  # in accuracy, that counts as one


class _StandIn(Neurons):
    """Takes a layer's place and values. Each step's output depends on that step's input alone."""

    def __init__(self, layer: Neurons) -> None:
        nn.Module.__init__(self)
        vars(self).update(vars(layer))

    def respond(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def scan(
        self,
        x: Tensor,
        first: Tensor | None = None,
        keep: bool = False,
        elapsed: int = 0,
        coefficients: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        held = None if self.profile.threshold_noise else held_source(x)
        output = self.respond(x) if held is None else repeated(self.respond(held.unsqueeze(0))[0], len(x))
        return output, x.new_zeros((len(self.circuit.engine.program.states), *x.shape[1:]))


class Rectifiers(_StandIn):
    def respond(self, x: Tensor) -> Tensor:
        return torch.relu(x)


class Memoryless(_StandIn):
    def respond(self, x: Tensor) -> Tensor:
        return Neurons.scan(self, x.flatten(0, 1).unsqueeze(0))[0].reshape(x.shape)


def as_control(net: nn.Module, control: str) -> None:
    """Replace every layer of neurons in `net`. Rectifiers get torch's own first weights, not those for spikes."""
    for parent in list(net.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, Neurons):
                setattr(parent, name, Rectifiers(layer) if control == NON_SPIKING else Memoryless(layer))
            elif control == NON_SPIKING and isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
                layer.reset_parameters()


def finding(result: Mapping[str, Any], controls: Mapping[str, Any], seeds: int) -> str | None:
    """Say so if the result is not clearly above the memoryless network's: by a point, and twice the error."""
    ours, theirs = (each["final_accuracy"] for each in (result, controls[MEMORYLESS]))
    scatter = math.hypot(*(each["final_accuracy_std"] or 0 for each in (result, controls[MEMORYLESS])))
    if controls[MEMORYLESS]["silent"]:
        return (
            "The memoryless control says nothing: from rest, its neurons do not fire within one step. "
            "Write a longer dt."
        )
    if ours - theirs > max(_LEAST_GAIN, 2 * scatter / math.sqrt(seeds)):
        return None
    return (
        f"The device's dynamics add nothing on this task: with every step from rest, the network answers "
        f"{theirs:.1%} correctly, against {ours:.1%}."
    )
