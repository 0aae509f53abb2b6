"""Device neurons that feed their spikes back to each other."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor, nn

from devsim.engine.operators import untraced, working_dtype
from devsim.errors import check_count
from devsim.nn.carry import Slot
from devsim.nn.context import TimeLayer, bookmark, context, is_passive, using
from devsim.nn.neurons import Neurons
from devsim.nn.recurrent_operator import recur
from devsim.nn.spike_layers import SpikeLinear
from devsim.nn.synapses import Synapses
from devsim.physics.profile import ProfileLike
from devsim.private_api.torch import forward_hooks, has_other_hooks, in_func_transform


class Recurrent(TimeLayer):
    """A layer of neurons that also drive each other, through a trainable matrix of weights.

    It takes `[T, B, size]` and returns spikes of that shape. The input at step t is
    `x[t] + feedback(spikes[t - 1])`, and the first step has no feedback.

    On the CPU, one kernel runs all the steps, and adds up only the weights of the neurons that fired, in float32
    or float64 even under autocast. For the backward pass it keeps each step's drive, one bit for each spike (or
    the analogue output), and the states at every eighth substep, at most once a step.

    A much slower loop, with one call for each step, runs instead:

    - on a GPU, with `backend="reference"`, and under `torch.func`;
    - under `carry(single_step=True)`, `eligibility`, `accurate`, `energy` and `initialize`, and in an
      experiment's controls, though not under `Monitor` or EWC;
    - if `feedback` is not a fixed matrix: a module of your own, one with hooks, or a `SynapseLinear` that draws
      noise at each step (read noise, or programming noise in training mode).

    The two add in different orders, so a spike that depends on the last digit can differ between them, and with
    it the later ones.

    Args:
        profile: The device, as for `Neurons`.
        size: The number of neurons.
        **options: Further arguments of `Neurons`. With `output=`, that quantity is fed back, in SI.

    Attributes:
        feedback (SpikeLinear): The weights, `size` by `size`. A `SynapseLinear` may take its place.
        neurons (Neurons): The neurons.
    """

    def __init__(self, profile: ProfileLike, size: int, **options: Any) -> None:
        super().__init__()
        self.feedback = SpikeLinear(check_count("Recurrent(size)", size), size, bias=False)
        self.neurons = Neurons(profile, size, **options)

    def forward(self, x: Tensor) -> Tensor:
        stream, single = self.stream(), self.single_step()
        x = self.neurons.checked_step(x) if single else self.neurons.checked_sequence(x)
        slot = stream.slot(self) if stream else Slot()
        slot.check_fits(x)
        # The last spikes are carried as one more state.
        first = None if slot.state is None else slot.state.to(x.device, working_dtype(x.dtype))
        coefficients = (
            self.neurons.circuit.coefficients() if _inherits(self.neurons, "scan", Neurons) else None
        )
        # For a single step, laying the weights out for the kernel would cost more than the product.
        fusable = not single and coefficients is not None and self._fusable(x, coefficients)
        if fusable and (weight := _steady_weight(self.feedback, x)) is not None:
            spikes, last = self._fused(x, weight, coefficients, first, slot.steps)
        else:
            spikes, last = self._loop(x, coefficients, first, slot.steps)
        slot.state, slot.steps = last, slot.steps + len(x)
        return spikes.squeeze(0) if single else spikes

    def _loop(
        self, x: Tensor, coefficients: Tensor | None, first: Tensor | None, elapsed: int
    ) -> tuple[Tensor, Tensor]:
        state, spikes = (None, torch.zeros_like(x[:1])) if first is None else (first[:-1], first[-1:])
        scan = self.neurons.scan
        if coefficients is not None:  # a subclass's own scan may not take them
            scan = functools.partial(scan, coefficients=coefficients)
        rewind, outputs = bookmark(), []
        for t, x_t in enumerate(x.split(1), elapsed):
            rewind()
            drive = x_t + self.feedback(spikes.to(self.feedback.weight.dtype))
            spikes, state = scan(drive.to(x.dtype), state, keep=True, elapsed=t)
            outputs.append(spikes)
        assert state is not None
        return torch.cat(outputs), torch.cat([state, spikes.to(working_dtype(x.dtype))])

    def _fusable(self, x: Tensor, coefficients: Tensor) -> bool:
        """Does the CPU backend run, with nothing that must be called at each step?"""
        return (
            x.device.type == "cpu"
            and coefficients.ndim <= 2
            and not in_func_transform()
            and all(is_passive(each) for each in (*context.observers, *forward_hooks(self.feedback)))
            and not has_other_hooks(self.feedback)
            and self.neurons.circuit.engine.backend_for(self.neurons.backend, x, coefficients) == "cpu"
        )

    def _fused(
        self, x: Tensor, weight: Tensor, coefficients: Any, first: Tensor | None, elapsed: int
    ) -> tuple[Tensor, Tensor]:
        neurons, profile, size = self.neurons, self.neurons.profile, x.shape[-1]
        if first is None and (profile.threshold_noise or profile.model.resting):
            rest = list(neurons._at_rest(x[0], coefficients).values())
            first = torch.stack([*rest, torch.zeros_like(rest[0])])
        dtype, bias = working_dtype(x.dtype), self.feedback.bias
        inputs = x if bias is None else x + bias.to(dtype)
        if hooks := forward_hooks(self.feedback):
            stand_in = torch.zeros_like(x, dtype=dtype, requires_grad=True)
            inputs = inputs + stand_in
        call = functools.partial(
            recur,
            inputs.flatten(1, -2),
            weight.to(dtype),
            coefficients.expand(-1, size) if coefficients.ndim > 1 else coefficients,
            None if first is None else first.flatten(1, -2),
            neurons.circuit.engine.key,
            drives=bool(context.observers),
        )
        for observer in context.observers:
            call = functools.partial(observer.observe, neurons, x, elapsed, call)
        spikes, last, _ = call()
        if profile.model.unknowns and untraced(x) and spikes.detach().sum().isnan():
            # If a step has no solution, the loop says so; after it, the feedback is NaN too.
            with torch.no_grad(), using(observers=()):
                self._loop(x, coefficients, first, elapsed)
        spikes = spikes.reshape(x.shape)
        for hook in hooks:
            before = torch.zeros_like(spikes[:1]) if first is None else first[-1:]
            hook(self.feedback, (torch.cat([before, spikes[:-1]]),), stand_in)
        return spikes.to(x.dtype), last.reshape(-1, *x.shape[1:])


def _inherits(module: nn.Module, method: str, owner: type) -> bool:
    """Is the module's method that of `owner`, and neither overridden nor patched?"""
    return getattr(type(module), method, None) is getattr(owner, method) and method not in vars(module)


def _steady_weight(feedback: Any, x: Tensor) -> Tensor | None:
    """Return the matrix that `feedback` applies at every step of `x`, or None if it does anything else."""
    plain = _inherits(feedback, "forward", nn.Linear) or (
        _inherits(feedback, "forward", SpikeLinear) and _inherits(feedback, "apply_weight", SpikeLinear)
    )
    on_cells = _inherits(feedback, "forward", Synapses) and _inherits(feedback, "apply_weight", SpikeLinear)
    weight = feedback.weight if plain else feedback.steady_weight() if on_cells else None
    fits = weight is not None and weight.shape == (x.shape[-1],) * 2 and weight.device == x.device
    return weight if fits else None
