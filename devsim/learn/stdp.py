"""Pair-based spike-timing-dependent plasticity, with an optional reward."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from devsim.config.field import Field
from devsim.config.units import format_quantity
from devsim.errors import DevsimError, quote
from devsim.nn.synapses import Synapses
from devsim.private_api.torch import convolve

_BLOCK = 64  # steps whose trace is one matrix product


def trace(x: Tensor, decay: float, before: Tensor | None = None) -> Tensor:
    """Return y[t] = decay y[t - 1] + x[t] along the first axis, where y[-1] is `before`, or 0."""
    times = torch.arange(min(len(x), _BLOCK), device=x.device, dtype=x.dtype)
    kernel, blocks = (decay ** (times[:, None] - times).abs()).tril(), []
    for block in x.split(_BLOCK):
        count = len(block)
        summed = torch.tensordot(kernel[:count, :count], block, 1)
        if before is not None:
            summed += torch.tensordot(decay * kernel[:count, 0], before, 0)
        blocks.append(summed)
        before = summed[-1]
    return torch.cat(blocks)


class STDP:
    """Spike-timing-dependent plasticity: changes a layer's weights by the timing of the spikes on its two sides.

    Take an input's spike and a neuron's, with the delay d = t_post − t_pre. The weight between them changes by
    `potentiation` · exp(−d / `tau_pre`) if d ≥ 0, and by −`depression` · exp(d / `tau_post`) otherwise. Every
    pair counts, and the samples of a batch add up. A pair within one step has d = 0, since a neuron answers its
    input in the same step. Times are in seconds, or text such as `"8 us"`.

    Args:
        layer: The linear or convolutional layer that learns. If cells hold its weights, each update writes them.
        dt: The length of a time step, such as `neurons.profile.dt`.
        tau_pre: The time over which an input's spike fades; by default 20 steps.
        tau_post: The time over which a neuron's spike fades; by default 20 steps.
        potentiation: The rise for a pair with no delay, in units of the weight.
        depression: The fall for a pair in the other order, likewise.
        tau_eligibility: The time over which a pair's claim to a later reward fades; by default it does not.
        bounds: The lowest and the highest weight, such as `(0, 1)`.
        carry: Remember the spikes from one update to the next, until `reset()`. With a reward, that takes one
            number for each weight and sample.
    """

    def __init__(
        self,
        layer: nn.Module,
        dt: float | str,
        *,
        tau_pre: float | str | None = None,
        tau_post: float | str | None = None,
        potentiation: float = 0.01,
        depression: float = 0.01,
        tau_eligibility: float | str | None = None,
        bounds: tuple[float, float] | None = None,
        carry: bool = False,
    ) -> None:
        if not isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
            raise DevsimError(
                f"STDP: got {quote(type(layer).__name__)}. Pass the linear or convolutional layer that is to learn."
            )
        self.layer, self.carry = layer, carry
        self.dt = Field.of(dt, "STDP", "dt").quantity("s", positive=True)

        def seconds(name: str, given: float | str | None, default: float) -> float:
            return default if given is None else Field.of(given, "STDP", name).quantity("s", positive=True)

        self.tau_pre = seconds("tau_pre", tau_pre, 20 * self.dt)
        self.tau_post = seconds("tau_post", tau_post, 20 * self.dt)
        self.tau_eligibility = seconds("tau_eligibility", tau_eligibility, math.inf)
        self.potentiation = Field.of(potentiation, "STDP", "potentiation").quantity("1")
        self.depression = Field.of(depression, "STDP", "depression").quantity("1")
        given = Field.of(bounds, "STDP", "bounds")
        self.bounds = None if bounds is None else [end.quantity("1") for end in given.items()]
        if self.bounds is not None and (len(self.bounds) != 2 or self.bounds[0] >= self.bounds[1]):
            raise given.wrong("the lowest and the highest weight, such as (0, 1)")
        self.reset()

    def __repr__(self) -> str:
        dt, pre, post = (format_quantity(time, "s") for time in (self.dt, self.tau_pre, self.tau_post))
        return (
            f"STDP(dt={dt}, tau_pre={pre}, tau_post={post}, potentiation={self.potentiation:g}, "
            f"depression={self.depression:g})"
        )

    def reset(self) -> None:
        """Forget the traces that `carry` has kept."""
        self._pre: Tensor | None = None
        self._post: Tensor | None = None
        self._eligibility: Tensor | None = None  # [B, *weight.shape]

    @torch.no_grad()
    def update(self, pre: Tensor, post: Tensor, reward: Tensor | float | None = None) -> Tensor:
        """Compute `change` from the same arguments, apply it to the layer, and return it.

        The bounds and the cells may let less of it through.
        """
        change, weight = self.change(pre, post, reward), self.layer.weight
        if isinstance(self.layer, Synapses) and self.layer.awaits_programming:
            self.layer.write()
        weight.add_(change.to(weight.dtype))
        if self.bounds:
            weight.clamp_(*self.bounds)
        if isinstance(self.layer, Synapses):
            self.layer.write()
        return change

    @torch.no_grad()
    def change(self, pre: Tensor, post: Tensor, reward: Tensor | float | None = None) -> Tensor:
        """Return the change that these spikes call for, in the shape of the weights, without applying it.

        Args:
            pre: The layer's input spikes, `[T, B, ...]`.
            post: The spikes of the neurons that it feeds, `[T, B, ...]`.
            reward: If given, each pair's change is multiplied by the sum of the rewards from its later spike on,
                each faded by `tau_eligibility`. It is `[T, B]`, or shaped like `post` for each neuron. A number,
                or `[B]`, comes at the last step.
        """
        pre, post = self._checked(pre, post)
        rewards = None if reward is None else _rewards(reward, post)
        fade_pre, fade_post, fade = (
            math.exp(-self.dt / tau) for tau in (self.tau_pre, self.tau_post, self.tau_eligibility)
        )
        pre_trace, post_trace = trace(pre, fade_pre, self._pre), trace(post, fade_post, self._post)
        # Potentiation and depression are both sums of (input side) x (output side), so they share one product.
        inputs = torch.stack([pre_trace, pre])
        outputs = torch.stack([self.potentiation * post, -self.depression * (post_trace - post)])
        if self.carry:
            self._pre, self._post = pre_trace[-1], post_trace[-1]
        if rewards is None:
            self._eligibility = None if self._eligibility is None else self._eligibility * fade ** len(pre)
            return self._correlation(inputs, outputs)

        # Summing the rewards backwards in time spares an eligibility trace for every weight and sample.
        to_come = trace(rewards.flip(0), fade).flip(0)
        change = self._correlation(inputs, outputs * to_come)
        if self.carry:
            if to_come.shape[3:].numel() > 1:
                raise DevsimError(
                    "STDP: a carried kernel has one eligibility. Give one reward for each channel."
                )
            ages = torch.arange(len(pre), device=pre.device, dtype=pre.dtype).flip(0)
            faded = outputs * (fade**ages).view(-1, *[1] * (post.ndim - 1))
            held = torch.stack(
                [self._correlation(*each) for each in zip(inputs.split(1, 2), faded.split(1, 2), strict=True)]
            )
            if self._eligibility is not None:
                change += fade * (self._eligibility * to_come[0].unsqueeze(2)).sum(0)
                held += fade ** len(pre) * self._eligibility
            self._eligibility = held
        return change

    def _correlation(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        """Return, for each weight, the sum of its input times its output over the first three axes."""
        inputs, outputs = inputs.flatten(0, 2), outputs.flatten(0, 2)
        if isinstance(self.layer, nn.Linear):
            return outputs.flatten(0, -2).T @ inputs.flatten(0, -2)
        with torch.enable_grad():
            weight = inputs.new_zeros(self.layer.weight.shape, requires_grad=True)
            return torch.autograd.grad(convolve(self.layer, inputs, weight, None), weight, outputs)[0]

    def _checked(self, pre: Any, post: Any) -> tuple[Tensor, Tensor]:
        layer, weight = self.layer, self.layer.weight
        if not (isinstance(pre, Tensor) and isinstance(post, Tensor)):
            raise DevsimError(
                "STDP: pass the spikes before and after the layer as torch tensors [T, B, ...]."
            )
        dtype = torch.promote_types(weight.dtype, torch.float32)
        pre, post = pre.to(weight.device, dtype), post.to(weight.device, dtype)
        expected = None
        if isinstance(layer, nn.Linear):
            if pre.ndim >= 3 and pre.shape[-1] == layer.in_features:
                expected = (*pre.shape[:-1], layer.out_features)
        elif pre.ndim == weight.ndim + 1 and pre.shape[2] == layer.in_channels and pre.numel():
            expected = (*pre.shape[:2], *convolve(layer, pre[0, :1], weight.to(dtype), None).shape[1:])
        if post.shape != expected or not pre.numel():
            raise DevsimError(
                f"STDP: got spikes of shapes {list(pre.shape)} and {list(post.shape)} for weights of shape "
                f"{list(weight.shape)}. Pass the layer's input and its neurons' spikes, both [T, B, ...]."
            )
        if not (pre.sum() + post.sum()).isfinite():
            raise DevsimError("STDP: the spikes are not finite. Check the input and the weights.")
        if self._pre is not None and self._pre.shape != pre.shape[1:]:
            raise DevsimError(
                f"STDP: the carried traces have shape {list(self._pre.shape)}, but a step of this input has shape "
                f"{list(pre.shape[1:])}. Call reset() before each new batch."
            )
        return pre, post


def _rewards(given: Tensor | float, post: Tensor) -> Tensor:
    """Return them with the axes of `post`."""
    reward = (
        given
        if isinstance(given, Tensor)
        else torch.tensor(Field.of(given, "STDP", "reward").quantity("1"), dtype=post.dtype)
    )
    reward, (steps, batch) = reward.to(post), post.shape[:2]
    if reward.shape in ((), (batch,)):
        reward = torch.cat([reward.new_zeros(steps - 1, batch), reward.expand(1, batch)])
    fits = all(size in (1, full) for size, full in zip(reward.shape[2:], post.shape[2:], strict=False))
    if (
        reward.shape[:2] != (steps, batch)
        or reward.ndim > post.ndim
        or not fits
        or not reward.isfinite().all()
    ):
        raise DevsimError(
            f"STDP: got a reward of shape {list(reward.shape)} for spikes of shape {list(post.shape)}. Pass finite "
            "values: one, one for each sample [B], for each step [T, B], or for each neuron too."
        )
    return reward.reshape(*reward.shape, *[1] * (post.ndim - reward.ndim))
