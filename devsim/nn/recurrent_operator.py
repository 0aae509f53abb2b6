"""The recurrent CPU kernels as PyTorch operators.

devsim::recur takes
    x             [T, B, N]
    weight        [N, N], in the dtype of the arithmetic; a step's drive is x[t] + output[t - 1] @ weight.T
    coefficients  [K] or [K, N]; float64
    first         [states + 1, B, N]: the states, then the output before the first step; None to start at rest
and returns, all in the dtype of `weight`, the output [T, B, N], what is `first` for the next step and, if it
`saves`, the drives [T, B, N] and the states from which backward recomputes the others.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from devsim.engine.operators import PROGRAMS, backend_module, no_second_order, untraced
from devsim.engine.recurrent_source import window_steps
from devsim.engine.sparse import Spikes
from devsim.nn.spike_product import pack_spikes, weight_gradient
from devsim.private_api.torch import is_tracing

_library = torch.library.Library("devsim", "FRAGMENT")
_library.define(
    "recur(Tensor x, Tensor weight, Tensor coefficients, Tensor? first, str program, bool saves)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)
_library.define(
    "recur_backward(Tensor drives, Tensor weight, Tensor coefficients, Tensor borders, Tensor g_spikes,"
    " Tensor? g_last, str program, bool continued, bool learn) -> (Tensor, Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)


def _recur(
    x: Tensor, weight: Tensor, coefficients: Tensor, first: Tensor | None, program: str, saves: bool
) -> tuple[Tensor, ...]:
    return backend_module("recurrent_cpu").forward(PROGRAMS[program], x, weight, coefficients, first, saves)


def _recur_shapes(
    x: Tensor, weight: Tensor, coefficients: Tensor, first: Tensor | None, program: str, saves: bool
) -> tuple[Tensor, ...]:
    count, window = len(PROGRAMS[program].states), window_steps(PROGRAMS[program])
    saved = [x.shape, ((x.shape[0] + window - 1) // window, count, *x.shape[1:])] if saves else [(0,), (0,)]
    return tuple(weight.new_empty(shape) for shape in (x.shape, (count + 1, *x.shape[1:]), *saved))


def _recur_backward(*arguments: Any) -> tuple[Tensor, ...]:
    *tensors, program, continued, learn = arguments
    return backend_module("recurrent_cpu").backward(PROGRAMS[program], *tensors, continued, learn)


def _recur_backward_shapes(
    drives: Tensor, weight: Tensor, coefficients: Tensor, borders: Tensor, *rest: Any
) -> tuple[Tensor, ...]:
    *_, continued, learn = rest
    return (
        drives.new_empty(drives.shape),
        drives.new_empty((coefficients.shape[0], *drives.shape[1:]) if learn else (0,)),
        drives.new_empty((borders.shape[1] + 1, *drives.shape[1:]) if continued else (0,)),
    )


def _setup(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    _save(ctx, inputs, output, output[0][:-1] if ctx.needs_input_grad[1] else None)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...], fed: Tensor | None) -> None:
    """`fed` is the output of all steps but the last, or its bits, for the weight's gradient."""
    _, weight, coefficients, first, ctx.program, _ = inputs
    _, _, drives, borders = output
    ctx.save_for_backward(drives, weight, coefficients, borders, fed, None if first is None else first[-1])
    ctx.mark_non_differentiable(drives, borders)
    ctx.set_materialize_grads(False)


def _gradients(
    ctx: Any, g_spikes: Tensor | None, g_last: Tensor | None, *_: Any
) -> tuple[Tensor | None, ...]:
    drives, weight, coefficients, borders, fed, fed_first = ctx.saved_tensors
    if g_spikes is None:
        g_spikes = drives.new_zeros(()).expand_as(drives)
    learn, continued = ctx.needs_input_grad[2], fed_first is not None
    direct = untraced(g_spikes) and (g_last is None or untraced(g_last)) and not torch.is_grad_enabled()
    g_x, g_each, g_first = (_recur_backward if direct else torch.ops.devsim.recur_backward)(
        drives, weight, coefficients, borders, g_spikes, g_last, ctx.program, continued, learn
    )
    g_weight = g_coefficients = None
    if ctx.needs_input_grad[1]:
        with torch.autocast("cpu", enabled=False):
            rows = g_x[1:].reshape(-1, weight.shape[0])
            if fed.is_floating_point():
                g_weight = rows.T @ fed.reshape(rows.shape)
            else:
                g_weight = weight_gradient(rows, Spikes(fed, ctx.fired), len(weight))[0]
            if continued:
                g_weight = g_weight.addmm(g_x[0].T, fed_first)
    if learn:
        g_each = g_each.reshape(coefficients.shape[0], -1, *coefficients.shape[1:])
        g_coefficients = g_each.sum(1).to(coefficients.dtype)
    return g_x, g_weight, g_coefficients, g_first if continued else None, None, None


class _DirectRecur(torch.autograd.Function):
    """The operator without the dispatcher. It may look at the values, and so keeps spikes as bits."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, ...]:
        output, fed = _recur(*arguments), None
        *_, program, saves = arguments
        if saves and ctx.needs_input_grad[1]:
            packed = None if PROGRAMS[program].analogue else pack_spikes(output[0][:-1])
            # A copy, since the next layer may change the output in place.
            fed, ctx.fired = packed or (output[0][:-1].clone(), None)
        _save(ctx, arguments, output, fed)
        return output

    backward = staticmethod(_gradients)


def recur(
    x: Tensor, weight: Tensor, coefficients: Tensor, first: Tensor | None, program: str, drives: bool = False
) -> tuple[Tensor, ...]:
    """Return the output, what is `first` for the next step, and the drives, which may be empty unless asked for."""
    tensors = (x, weight, coefficients, first)
    learns = torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in tensors)
    run = _DirectRecur.apply if untraced(x) else torch.ops.devsim.recur
    # A traced or exported graph may later be run with gradients.
    recorded = torch.compiler.is_exporting() if torch.compiler.is_compiling() else is_tracing()
    return run(*tensors, program, learns or drives or recorded)[:3]


_library.impl("recur", _recur, "CompositeExplicitAutograd")
_library.impl("recur_backward", _recur_backward, "CompositeExplicitAutograd")
torch.library.register_fake("devsim::recur", _recur_shapes, lib=_library)
torch.library.register_fake("devsim::recur_backward", _recur_backward_shapes, lib=_library)
torch.library.register_autograd("devsim::recur", _gradients, setup_context=_setup, lib=_library)
torch.library.register_autograd("devsim::recur_backward", no_second_order, lib=_library)
