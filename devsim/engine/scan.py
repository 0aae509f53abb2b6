"""The seam between layers and backends."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from devsim.compiler.program import Program
from devsim.engine import operators, reference
from devsim.engine.backends import choose_backend
from devsim.engine.operators import PROGRAMS, working_dtype
from devsim.private_api.torch import in_func_transform


class Engine:
    """Runs one program. It holds no tensors, so layers share it."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.key = program.key
        PROGRAMS.setdefault(self.key, program)
        self._step = reference.step_function(program)
        arguments = tuple(f"p{i}" for i in range(len(program.inputs)))
        self._coefficients = reference.torch_function(arguments, program.coefficients)

    def coefficients(self, values: Sequence[Tensor], like: Tensor) -> Tensor:
        """Return [K] or [K, *N], given a float64 tensor in SI for each of `program.inputs`."""
        return torch.stack(torch.broadcast_tensors(*self._coefficients(like, *values)))

    def start(self, coefficients: Tensor, like: Tensor) -> list[Tensor]:
        """Return each state at rest, shaped and placed like one step of input."""
        return [
            coefficients[k].to(working_dtype(like.dtype)).to(like.device).expand_as(like)
            for k in self.program.start
        ]

    def backend_for(self, wanted: str, x: Tensor, coefficients: Tensor) -> str:
        # torch.func needs operations that it can batch, and an empty tensor needs no kernel.
        if x.numel() == 0 or x.is_meta or (wanted == "auto" and in_func_transform()):
            return "reference"
        return choose_backend(wanted, self.key, working_dtype(x.dtype), coefficients.ndim > 1, x.device)

    def scan(
        self, backend: str, x: Tensor, coefficients: Tensor, first: Tensor | None, steps: int, keep: bool
    ) -> tuple[Tensor, Tensor]:
        """Run `steps` steps; shapes are as in `devsim.engine.operators`, but coefficients may broadcast."""
        backend = self.backend_for(backend, x, coefficients)
        if backend == "reference":
            return self._reference(x, coefficients, first, steps)
        coefficients = coefficients.to(x.device)
        channels_last = x.ndim >= 5 and x.stride(2) == 1 and x.stride(-1) > 1
        if coefficients.ndim > 1:
            axes = x.ndim - 2 if channels_last else coefficients.ndim - 1
            padded = coefficients.unflatten(0, (-1, *[1] * (axes - coefficients.ndim + 1)))
            coefficients = padded.expand(-1, *x.shape[x.ndim - axes :])
        if not channels_last:
            return operators.scan(x, coefficients, first, self.key, backend, steps, keep)
        # Neurons are independent, so the kernel takes them in the order they have in memory.
        coefficients = coefficients.movedim(1, -1) if coefficients.ndim > 1 else coefficients
        first = None if first is None else first.movedim(2, -1)
        spikes, last = operators.scan(x.movedim(2, -1), coefficients, first, self.key, backend, steps, keep)
        return spikes.movedim(-1, 2), last.movedim(-1, 2) if keep else last

    def _reference(
        self, x: Tensor, coefficients: Tensor, first: Tensor | None, steps: int
    ) -> tuple[Tensor, Tensor]:
        dtype = working_dtype(x.dtype)
        inputs = x.to(dtype).expand(steps, *x.shape[1:]).unbind()
        states = self.start(coefficients, x[0]) if first is None else first.unbind()
        states = [state if i in self.program.smooth else state.detach() for i, state in enumerate(states)]
        rounded = coefficients.to(dtype).to(x.device).unbind()
        spikes, last = reference.scan(self._step, self.program, inputs, rounded, states)
        return spikes.to(x.dtype), last
