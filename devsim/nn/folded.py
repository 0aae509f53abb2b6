"""The neurons that stand in for an activation of a converted network."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from devsim.errors import DevsimError
from devsim.nn.context import context, using
from devsim.nn.neurons import Neurons
from devsim.physics.profile import ProfileLike


class _Running(threading.local):
    def __init__(self) -> None:
        self.uses: dict[nn.Module, int] = {}  # in this call of the converted network
        self.use = 0  # of the layer that is running


running = _Running()


@contextmanager
def counting_uses() -> Iterator[None]:
    before, running.uses = running.uses, {}
    try:
        yield
    finally:
        running.uses = before


@contextmanager
def as_use(use: int) -> Iterator[None]:
    """Within the block, a `FoldedNeurons` has the devices of this use, counted from 0."""
    before, running.use = running.use, use
    try:
        yield
    finally:
        running.use = before


def _circuit_name(use: int) -> str:
    return f"circuit{use + 1}" if use else "circuit"


class FoldedNeurons(Neurons):
    """Stands in for an activation, on [T * B, ...].

    An activation that is used again is further neurons. With spread they get values of their own, in `circuit2`
    and so on, which are made on first use; what is learned is shared, as the weight of a PReLU would be.
    """

    inplace = False
    _options: dict[str, Any] | None = None  # older pickles lack them

    def __init__(self, profile: ProfileLike, **options: Any) -> None:
        super().__init__(profile, **options)
        self._options = options if self.circuit.spread else None

    @property
    def circuit(self) -> Any:  # type: ignore[override]
        return nn.Module.__getattr__(self, _circuit_name(running.use if self._options is not None else 0))

    def forward(self, x: Tensor) -> Tensor:
        steps = context.folded_steps
        if not steps:
            raise DevsimError(
                "convert: a part of a converted network was called alone. Call the whole network."
            )
        if x.ndim == 0 or x.shape[0] % steps:
            raise DevsimError(
                f"convert: an activation got shape {list(x.shape)}. Keep the batch on its first axis."
            )
        # An in-place activation may be called for its effect alone.
        given = (x.clone() if self.inplace else x).unflatten(0, (steps, -1))
        # A tanh in the device's equations is no activation.
        with using(folded_steps=0), as_use(self._next_use()):
            spikes = self.continued(self.checked(given)).flatten(0, 1)
        return x.copy_(spikes) if self.inplace else spikes

    def _next_use(self) -> int:
        if self._options is None:
            return 0
        use = running.uses[self] = running.uses.get(self, -1) + 1
        if use:
            # Looked up on every call, since recomputing and DataParallel swap the first's tensors.
            shared = {name: getattr(self.circuit, name) for name in self._learned_names()}
            vars(self._later_circuit(use)).update(shared)
        return use

    def _learned_names(self) -> list[str]:
        return (
            [name for name in dir(self.circuit) if name.startswith("shift_")] if self.circuit.learned else []
        )

    @torch.compiler.disable
    @torch.inference_mode(False)
    def _later_circuit(self, use: int) -> nn.Module:
        if not hasattr(self, name := _circuit_name(use)):
            seed = int(np.random.SeedSequence([int(self.circuit.seed), use]).generate_state(1)[0])
            options: dict[str, Any] = (self._options or {}) | {"seed": seed}
            circuit = Neurons(self.profile, **options).circuit.to(self.circuit.seed.device)
            for learned in self._learned_names():
                delattr(circuit, learned)
            self.add_module(name, circuit)
        return getattr(self, name)

    def _load_from_state_dict(self, source: dict[str, Any], prefix: str, *arguments: Any) -> None:
        use = 0
        while self._options is not None and f"{prefix}{_circuit_name(use := use + 1)}.seed" in source:
            self._later_circuit(use)
        super()._load_from_state_dict(source, prefix, *arguments)
