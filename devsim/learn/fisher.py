"""The diagonal of the Fisher information: the mean square of each sample's own gradient.

One pass per sample is always right, and slow. For linear and convolutional layers, one pass per
batch gives the same numbers from the layer's inputs and output gradients. That shortcut is
tested on every batch, and the parameters for which it fails take the slow way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

from devsim.engine.precision import full_float32
from devsim.errors import DevsimError, quote
from devsim.nn.chunked import Chunked
from devsim.nn.context import passive, using
from devsim.nn.convert import Converted
from devsim.nn.time import steps_of
from devsim.private_api.torch import tree_leaves

Forward = Callable[[Tensor], Any]
Loss = Callable[[Any, Tensor], Tensor]
_Totals = dict[Tensor, Tensor]  # parameter -> sum of squares
_Uses = list[tuple[Tensor, Tensor]]  # a layer's input, and its output or that output's gradient

_CHUNK = 1 << 20  # per-sample gradient elements held at once


@full_float32()  # TF32 would fail the shortcut's test
def fisher_diagonal(
    net: nn.Module, batches: Iterable[Any], labels: str, forward: Forward, loss: Loss | None
) -> dict[str, Tensor]:
    """Return it for every trainable parameter, by name."""
    named = {name: p for name, p in net.named_parameters() if p.requires_grad}
    if not named:
        raise DevsimError("EWC: the network has no trainable parameter. Pass the module that you train.")
    totals: _Totals = {
        p: torch.zeros_like(p, dtype=torch.promote_types(p.dtype, torch.float32)) for p in named.values()
    }
    device, count = next(iter(totals)).device, 0
    for batch in batches:
        if not isinstance(batch, tuple | list) or [isinstance(part, Tensor) for part in batch] != [
            True,
            True,
        ]:
            raise DevsimError("EWC.consolidate: a batch must be a pair of tensors, (x, y).")
        x, y = (part.to(device) for part in batch)
        axis = _sample_axis(x, y, forward)

        def run(samples: Tensor, axis: int = axis) -> Any:
            return forward(samples.transpose(0, 1) if axis else samples)

        x = x.transpose(0, 1) if axis else x
        for i, slow in _add_batches(net, x, y, labels, run, loss, totals):
            _add_sample(run(x[i : i + 1]), y[i : i + 1], labels, loss, slow, totals)
        count += len(y)
    if count == 0:
        raise DevsimError(
            "EWC.consolidate: got no samples. Pass a list or loader of (x, y), not a spent iterator."
        )
    if not all(total.isfinite().all() for total in totals.values()):
        raise DevsimError("EWC.consolidate: a gradient is not finite. Check the batches for NaN.")
    return {name: totals[parameter] / count for name, parameter in named.items()}


def _sample_axis(x: Tensor, y: Tensor, forward: Forward) -> int:
    """Return 0 for input [B, ...], and 1 for [T, B, ...]."""
    fitting = [axis for axis in range(1 + (x.ndim > 2)) if x.shape[axis] == len(y)]
    if not fitting:
        raise DevsimError(
            f"EWC.consolidate: got x {list(x.shape)} for {len(y)} labels. Pass x as [B, ...] or [T, B, ...]."
        )
    if len(fitting) == 1 or len(y) == 1:
        return fitting[0]
    # T equals B: if axis 0 is time, one slice of it still gives an output for every sample.
    with torch.no_grad():
        outputs = [leaf for leaf in tree_leaves(forward(x[:1])) if isinstance(leaf, Tensor)]
    return int(any(output.ndim > 1 and len(output) == len(y) for output in outputs[:1]))


def _add_sample(
    output: Any, y: Tensor, labels: str, loss: Loss | None, slow: list[Tensor], totals: _Totals
) -> None:
    for weight, value in _losses(output, y, labels, loss):
        gradients = torch.autograd.grad(value, slow, retain_graph=True, allow_unused=True)
        for parameter, gradient in zip(slow, gradients, strict=True):
            if gradient is not None:
                totals[parameter] += weight * gradient.to(totals[parameter].dtype).square()


def _add_batches(
    net: nn.Module, x: Tensor, y: Tensor, labels: str, forward: Forward, loss: Loss | None, totals: _Totals
) -> Iterator[tuple[int, list[Tensor]]]:
    """Add what the shortcut can, and yield each sample that has parameters left, with those."""
    # The shortcut cannot see into chunks, but fewer samples in one piece need no more memory.
    chunked = [m for m in net.modules() if isinstance(m, Chunked | Converted) and m.chunk]
    lengths = [(m.chunk or 0, m.steps or steps_of(net, x)) for m in chunked]
    size = int(len(y) * min([1, *(chunk / steps if steps else 0 for chunk, steps in lengths)]))
    if loss is not None or size == 0:
        yield from ((i, list(totals)) for i in range(len(y)))
        return
    for begin in range(0, len(y), size):
        with using(unchunked=True):
            slow = _add_batch(net, x[begin : begin + size], y[begin : begin + size], labels, forward, totals)
        yield from ((i, slow) for i in range(begin, min(begin + size, len(y))) if slow)


def _check_logits(output: Any, samples: int) -> None:
    if not isinstance(output, Tensor) or output.ndim != 2 or len(output) != samples:
        came = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise DevsimError(
            f"EWC.consolidate: the network gave {quote(came)}, not logits [B, classes]. Pass forward=, such as "
            "lambda x: net(x)[task], or loss= together with labels='data'."
        )


def _losses(output: Any, y: Tensor, labels: str, loss: Loss | None) -> Iterator[tuple[Any, Tensor]]:
    """Yield (weight per sample, summed loss) for each label that the expectation runs over."""
    if loss is None or labels == "model":
        _check_logits(output, len(y))
    if loss is not None and labels == "model" and y.is_floating_point():
        raise DevsimError("EWC.consolidate: labels='model' needs a classifier. Pass labels='data'.")
    criterion = loss or (lambda logits, target: nn.functional.cross_entropy(logits, target, reduction="sum"))
    if labels == "data":
        yield 1.0, criterion(output, y).sum()
        return
    for label, chance in enumerate(output.detach().softmax(1).T):
        yield chance.squeeze(), criterion(output, torch.full((len(y),), label, device=y.device)).sum()


def _add_batch(
    net: nn.Module, x: Tensor, y: Tensor, labels: str, forward: Forward, totals: _Totals
) -> list[Tensor]:
    """Add the whole batch for the parameters that allow it, and return the others."""
    uses: dict[nn.Module, _Uses] = {}

    @passive
    def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if inputs and output.requires_grad:
            uses.setdefault(layer, []).append((inputs[0].detach(), output))

    with ExitStack() as hooks:
        for layer in net.modules():
            if isinstance(layer, nn.Linear) or (
                isinstance(layer, nn.Conv2d) and not isinstance(layer.padding, str)
            ):
                hooks.enter_context(layer.register_forward_hook(record))
        logits = forward(x)
    _check_logits(logits, len(y))
    if not logits.requires_grad:
        raise DevsimError("EWC.consolidate: the output carries no gradient. Do not detach it in forward=.")
    fast, slow = _sort_parameters(logits, uses, list(totals))
    uses = {layer: uses[layer] for layer, _ in fast.values()}
    for weight, value in _losses(logits, y, labels, None) if fast else ():
        [direction] = torch.autograd.grad(value, logits, retain_graph=True)
        pulled = _pull_back(
            logits, direction * torch.as_tensor(weight).sqrt().reshape(-1, 1).to(direction), uses
        )
        for parameter, (layer, role) in fast.items():
            for gradients in _per_sample(layer, role, pulled[layer], len(y)):
                totals[parameter] += gradients.to(totals[parameter].dtype).square_().sum(0)
    return slow


def _pull_back(logits: Tensor, direction: Tensor, uses: dict[nn.Module, _Uses]) -> dict[nn.Module, _Uses]:
    outputs = [output for calls in uses.values() for _, output in calls]
    if not outputs:
        return {}
    gradients = iter(
        torch.autograd.grad(logits, outputs, direction, retain_graph=True, materialize_grads=True)
    )
    return {layer: [(given, next(gradients)) for given, _ in calls] for layer, calls in uses.items()}


def _sort_parameters(
    logits: Tensor, uses: dict[nn.Module, _Uses], parameters: list[Tensor]
) -> tuple[dict[Tensor, tuple[nn.Module, str]], list[Tensor]]:
    """Return the parameters that the shortcut serves, with their layer and role, and those it does not.

    The test: weight each sample at random, once before the backward pass and once after it.
    """
    samples, generator = len(logits), torch.Generator().manual_seed(0)
    direction = torch.randn(logits.shape, generator=generator).to(logits)
    weights = torch.randn(samples, generator=generator).to(logits)
    true = torch.autograd.grad(
        logits, parameters, direction * weights[:, None], retain_graph=True, allow_unused=True
    )
    reached = {
        parameter: gradient
        for parameter, gradient in zip(parameters, true, strict=True)
        if gradient is not None
    }
    fast = {}
    for layer, calls in _pull_back(logits, direction, uses).items():
        rows = [
            given.shape[:-1].numel() if isinstance(layer, nn.Linear) else given.shape[:-3].numel()
            for given, _ in calls
        ]
        for role in ("weight", "bias") if all(count % samples == 0 for count in rows) else ():
            if (parameter := getattr(layer, role)) in reached:
                chunks = list(_per_sample(layer, role, calls, samples))
                shares = weights.split([len(chunk) for chunk in chunks])
                guess = sum(
                    torch.tensordot(w.to(chunk), chunk, 1) for w, chunk in zip(shares, chunks, strict=True)
                )
                if (guess - reached[parameter]).norm() <= 1e-4 * reached[parameter].norm():
                    fast[parameter] = layer, role
    return fast, [parameter for parameter in reached if parameter not in fast]


def _per_sample(layer: Any, role: str, calls: _Uses, samples: int) -> Iterator[Tensor]:
    """Yield gradients [some samples, *parameter]. Rows are taken to cycle through the samples: time comes first."""
    axes = 1 if isinstance(layer, nn.Linear) else 3

    def by_sample(tensors: list[Tensor]) -> Tensor:
        rows = [tensor.reshape(-1, samples, *tensor.shape[-axes:]) for tensor in tensors]
        return (rows[0] if len(rows) == 1 else torch.cat(rows)).transpose(0, 1)

    groups: dict[torch.Size, _Uses] = {}
    for given, gradient in calls:
        groups.setdefault(given.shape[-axes:], []).append((given.to(gradient.dtype), gradient))
    pairs = [
        (by_sample([a for a, _ in group]), by_sample([g for _, g in group])) for group in groups.values()
    ]
    if role == "bias":
        yield sum(g.sum(1 if axes == 1 else (1, 3, 4)) for _, g in pairs)  # type: ignore[misc]
    elif axes == 1:
        size = max(1, _CHUNK // layer.weight.numel())
        for given, gradient in zip(pairs[0][0].split(size), pairs[0][1].split(size), strict=True):
            yield gradient.mT @ given
    else:
        geometry = (layer.stride, layer.padding, layer.dilation, layer.groups)
        for i in range(samples):
            parts = [conv2d_weight(a[i], layer.weight.shape, g[i], *geometry) for a, g in pairs]
            yield torch.stack(parts).sum(0, keepdim=True)
