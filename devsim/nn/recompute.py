"""Exact backpropagation through time that keeps only the states at chunk borders."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from devsim.errors import DevsimError, warn_once
from devsim.nn.carry import Slot, Slots, Stream
from devsim.nn.context import bookmark, context, using
from devsim.nn.rerun import Rerun, weight_places
from devsim.private_api.torch import backward_keeps_graph, tree_flatten, tree_leaves, tree_unflatten

# (inputs for a chunk, its number of steps) -> any nest of tensors
Call = Callable[[Sequence[Tensor], int], Any]


class _Caller(nn.Module):
    """Makes `call` a module, so that one call is one pass."""

    def __init__(self, body: nn.Module, call: Call) -> None:
        super().__init__()
        self.body, self.call = body, call

    def forward(self, inputs: Sequence[Tensor], steps: int) -> Any:
        return self.call(inputs, steps)


class ChunkedRun:
    """One forward pass of `call`, which uses the modules of `body`, and later its backward pass.

    With `held`, every chunk gets the whole inputs, and otherwise its slice of their first axis. With
    `summed` the chunks' outputs are added, and otherwise joined along their first axis. A sum is
    multiplied by `retention` for each later step.
    """

    def __init__(
        self,
        body: nn.Module,
        call: Call,
        steps: int,
        chunk: int,
        held: bool,
        summed: bool,
        retention: float = 1.0,
    ) -> None:
        self.caller, self.retention = _Caller(body, call), retention
        self.steps, self.held, self.summed = steps, held, summed
        self.spans = [(begin, min(begin + chunk, steps)) for begin in range(0, steps, chunk)]

    def __call__(self, inputs: Sequence[Tensor], carried: Slots) -> Any:
        """Return the output. `carried` holds the states to start from, and receives the last ones."""
        if len(self.spans) == 1 or context.unchunked:
            return self._run(carried, inputs, self.steps)
        if any(isinstance(m, nn.modules.batchnorm._BatchNorm) and m.training for m in self.caller.modules()):
            warn_once(
                "BatchNorm in training mode averages over one chunk, so results differ from those without "
                "chunks. Put it in eval mode, or use GroupNorm or LayerNorm, for identical ones."
            )
        self.began = {key: dataclasses.replace(slot, state=None) for key, slot in carried.items()}
        self.first_keys = [key for key, slot in carried.items() if slot.state is not None]
        self.input_count = len(inputs)
        tensors = (*inputs, *(carried[key].state for key in self.first_keys), *weight_places(self.caller))
        self.keeps = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)
        found = iter(_Recomputed.apply(self, *tensors))
        output = tree_unflatten([next(found) if leaf is Tensor else leaf for leaf in self.leaves], self.nest)
        for key, elapsed in self.ended.items():
            carried[key] = Slot(next(found) if key in self.state_keys else None, elapsed)
        return output

    def _run(self, slots: Slots, inputs: Sequence[Tensor], steps: int) -> Any:
        with Stream(self.caller, window=steps, slots=slots).opened():
            return self.caller(inputs, steps)

    def _split(self, tensors: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any], Sequence[Any]]:
        weights_from = self.input_count + len(self.first_keys)
        return tensors[: self.input_count], tensors[self.input_count : weights_from], tensors[weights_from:]

    def _slots(self, elapsed: int, states: dict[Any, Tensor], keys: Any) -> Slots:
        return {key: Slot(states.get(key), self.began.get(key, Slot()).steps + elapsed) for key in keys}

    def _piece(self, inputs: Sequence[Tensor], begin: int, end: int) -> Sequence[Tensor]:
        # A copy, in case the body changes its input in place.
        return inputs if self.held else [tensor[begin:end].clone() for tensor in inputs]

    def forward(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        inputs, first, _ = self._split(tensors)
        slots = self._slots(0, dict(zip(self.first_keys, first, strict=True)), self.began)
        self.rerun = Rerun(self.caller, inputs[0].device, len(self.spans))
        # One tensor for all of a layer's borders: a list of small ones would fragment the heap.
        self.borders: dict[Any, Tensor] = {}
        rewind, outputs = bookmark(), list[Tensor]()
        for index, (begin, end) in enumerate(self.spans):
            rewind()
            if self.keeps:
                self.rerun.record(index)
            with using(keeps_state=self.keeps and end < self.steps):
                leaves, self.nest = tree_flatten(
                    self._run(slots, self._piece(inputs, begin, end), end - begin)
                )
            self._gather(outputs, [leaf for leaf in leaves if isinstance(leaf, Tensor)], begin, end)
            states = {key: slot.state for key, slot in slots.items() if slot.state is not None}
            for key, state in states.items() if self.keeps and end < self.steps else ():
                if key not in self.borders:
                    self.borders[key] = state.new_empty((len(self.spans) - 1, *state.shape))
                self.borders[key][index] = state
            if index and list(states) != self.state_keys:
                raise DevsimError(
                    "Chunked: the body ran other layers in a later chunk. Run the same ones in each."
                )
            self.state_keys: list[Any] = list(states)
        self.leaves = [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        self.ended = {key: slot.steps for key, slot in slots.items()}
        return [*outputs, *states.values()]

    def _gather(self, outputs: list[Tensor], pieces: list[Tensor], begin: int, end: int) -> None:
        for position, piece in enumerate(pieces):
            if self.summed and not begin:
                outputs.append(piece.clone())
            elif self.summed:
                kept = self.retention ** (end - begin)
                outputs[position] = (
                    piece.add(outputs[position], alpha=kept) if piece.is_floating_point() else piece
                )
            elif piece.shape[:1] != (end - begin,):
                raise DevsimError(
                    f"Chunked: got {list(piece.shape)} for {end - begin} steps. Keep time as axis 0."
                )
            else:
                if not begin:
                    outputs.append(piece.new_empty((self.steps, *piece.shape[1:])))
                outputs[position][begin:end] = piece

    def backward(self, tensors: Sequence[Tensor], wanted: Sequence[bool], given: Sequence[Any]) -> list[Any]:
        leaves = [tensor.detach().requires_grad_(need) for tensor, need in zip(tensors, wanted, strict=True)]
        inputs, first, weights = self._split(leaves)
        count = len(given) - len(self.state_keys)
        g_outputs, g_states = given[:count], dict(zip(self.state_keys, given[count:], strict=True))
        totals: dict[Tensor, Tensor] = {}
        for index, (begin, end) in reversed(list(enumerate(self.spans))):
            states = dict(zip(self.first_keys, first, strict=True))
            if index:
                states = {
                    key: border[index - 1].detach().requires_grad_() for key, border in self.borders.items()
                }
            slots = self._slots(begin, states, self.ended)
            sources = (
                inputs
                if self.held
                else [x[begin:end].detach().requires_grad_(x.requires_grad) for x in inputs]
            )
            with self.rerun.again(index, weights):
                result = self._run(slots, self._piece(sources, 0, end - begin), end - begin)
            pieces = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
            kept = self.retention ** (self.steps - end)
            shares = [g if g is None else g * kept if self.summed else g[begin:end] for g in g_outputs]
            seeds = [
                *zip(pieces, shares, strict=True),
                *((slots[key].state, g) for key, g in g_states.items()),
            ]
            found = _gradients(seeds, [*sources, *states.values(), *weights], check=end == self.steps)
            del result, pieces, seeds, slots  # or two chunks would be alive at once
            g_states = {key: found.get(state) for key, state in states.items()}
            for whole, source in zip((*inputs, *weights), (*sources, *weights), strict=True):
                if source in found:
                    if whole not in totals:
                        totals[whole] = torch.zeros_like(
                            whole, dtype=torch.promote_types(whole.dtype, torch.float32)
                        )
                    (totals[whole] if source is whole else totals[whole][begin:end]).add_(found[source])
            del found
        return [*map(totals.get, inputs), *g_states.values(), *map(totals.get, weights)]


def _gradients(seeds: list[tuple[Any, Any]], leaves: list[Tensor], check: bool) -> dict[Tensor, Tensor]:
    seeds = [
        (output, gradient) for output, gradient in seeds if gradient is not None and output.requires_grad
    ]
    leaves = [leaf for leaf in leaves if leaf.requires_grad]
    if not seeds:
        return {}
    outputs, gradients = zip(*seeds, strict=True)
    if check:
        _refuse_outside_tensors(outputs, set(leaves))
    found = torch.autograd.grad(outputs, leaves, gradients, allow_unused=True)
    return {leaf: gradient for leaf, gradient in zip(leaves, found, strict=True) if gradient is not None}


def _refuse_outside_tensors(outputs: Sequence[Tensor], known: set[Tensor]) -> None:
    """A tensor that the body takes from elsewhere would lose its gradient without a word."""
    stack = [output.grad_fn for output in outputs if output.grad_fn]
    seen = set(stack)
    while stack:
        node = stack.pop()
        if hasattr(node, "variable") and node.variable not in known:
            raise DevsimError(
                f"Chunked: the body uses a tensor of shape {list(node.variable.shape)} that needs a gradient but is "
                "neither its input nor its parameter. Register it as a parameter of the body, or detach it."
            )
        fresh = {parent for parent, _ in node.next_functions if parent is not None} - seen
        seen |= fresh
        stack += fresh


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: ChunkedRun, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.run = run
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        return tuple(run.forward(tensors))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        found = ctx.run.backward(tensors, ctx.needs_input_grad[1:], gradients)
        if not backward_keeps_graph():
            del ctx.run  # a loss that is kept for logging must not keep the borders
        return None, *found
