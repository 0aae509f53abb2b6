"""The fused backends as PyTorch operators, so that autograd and torch.compile can see through them.

devsim::scan takes
    x             [T, *S], or [1, *S] to hold one input for all `steps`
    coefficients  [K], or [K, *N] where N is the end of S; float64
    first         [states, *S], or None to start at rest
and returns spikes [steps, *S] and, if `keep`, the last states [states, *S].
Only the inputs are saved: backward recomputes the states.
"""

from __future__ import annotations

import functools
import importlib
from typing import Any

import torch
from torch import Tensor

from devsim.compiler.program import Program
from devsim.errors import DevsimError
from devsim.private_api.torch import dispatch_mode_count, in_func_transform, is_legacy_batched, is_tracing

# Operators take only plain values, so a program travels as its key.
PROGRAMS: dict[str, Program] = {}

_library = torch.library.Library("devsim", "DEF")
_library.define(
    "scan(Tensor x, Tensor coefficients, Tensor? first, str program, str backend, SymInt steps, bool keep)"
    " -> (Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)
_library.define(
    "scan_backward(Tensor x, Tensor coefficients, Tensor? first, Tensor g_spikes, Tensor? g_last,"
    " str program, str backend, bool learn) -> (Tensor, Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """Return the dtype of the states and the arithmetic: half precision is only for input and spikes."""
    return torch.float64 if dtype == torch.float64 else torch.float32


@functools.cache
def backend_module(name: str) -> Any:
    return importlib.import_module(f"devsim.engine.{name}")


def _scan(
    x: Tensor, coefficients: Tensor, first: Tensor | None, program: str, backend: str, steps: int, keep: bool
) -> tuple[Tensor, Tensor]:
    run = backend_module(backend).forward
    return run(PROGRAMS[program], x, coefficients, first, steps, keep, working_dtype(x.dtype))


def _scan_shapes(
    x: Tensor, coefficients: Tensor, first: Tensor | None, program: str, backend: str, steps: int, keep: bool
) -> tuple[Tensor, Tensor]:
    last = (len(PROGRAMS[program].states), *x.shape[1:]) if keep else (0,)
    return x.new_empty((steps, *x.shape[1:])), x.new_empty(last, dtype=working_dtype(x.dtype))


def _scan_backward(
    x: Tensor,
    coefficients: Tensor,
    first: Tensor | None,
    g_spikes: Tensor,
    g_last: Tensor | None,
    program: str,
    backend: str,
    learn: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    run = backend_module(backend).backward
    return run(PROGRAMS[program], x, coefficients, first, g_spikes, g_last, learn, working_dtype(x.dtype))


def _scan_backward_shapes(
    x: Tensor, coefficients: Tensor, first: Tensor | None, *rest: Any
) -> tuple[Tensor, ...]:
    learn, dtype = rest[-1], working_dtype(x.dtype)
    return (
        x.new_empty(x.shape),
        x.new_empty((coefficients.shape[0], *x.shape[1:]) if learn else (0,), dtype=dtype),
        x.new_empty((0,) if first is None else first.shape, dtype=dtype),
    )


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, coefficients, first, ctx.program, ctx.backend, ctx.steps, ctx.keep = inputs
    ctx.save_for_backward(x, coefficients, first)
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, g_spikes: Tensor | None, g_last: Tensor | None) -> tuple[Tensor | None, ...]:
    x, coefficients, first = ctx.saved_tensors
    if g_spikes is None:
        g_spikes = x.new_zeros(()).expand(ctx.steps, *x.shape[1:])
    learn = ctx.needs_input_grad[1]
    direct = untraced(g_spikes) and not torch.is_grad_enabled()
    g_x, g_each, g_first = (_scan_backward if direct else torch.ops.devsim.scan_backward)(
        x, coefficients, first, g_spikes, g_last if ctx.keep else None, ctx.program, ctx.backend, learn
    )
    g_coefficients = None
    if learn:
        g_each = g_each.reshape(coefficients.shape[0], -1, *coefficients.shape[1:])
        g_coefficients = g_each.sum(1).to(coefficients.dtype)
    return g_x, g_coefficients, None if first is None else g_first, None, None, None, None


class _DirectScan(torch.autograd.Function):
    """The operator without the dispatcher, which costs as much as a small layer's kernel."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor]:
        output = _scan(*arguments)
        _save(ctx, arguments, output)
        return output

    backward = staticmethod(_gradients)


def untraced(tensor: Tensor) -> bool:
    """Is this a real tensor, with no compiler, tracer or transform looking on?"""
    return not (
        torch.compiler.is_compiling()
        or type(tensor) is not Tensor
        or dispatch_mode_count()
        or in_func_transform()
        or is_legacy_batched(tensor)
        or is_tracing()
    )


def scan(x: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    return (_DirectScan.apply if untraced(x) else torch.ops.devsim.scan)(x, *arguments)


def no_second_order(ctx: Any, *gradients: Tensor) -> None:
    raise DevsimError("Neurons: the fused backends have no second derivative. Pass backend='reference'.")


_library.impl("scan", _scan, "CompositeExplicitAutograd")
_library.impl("scan_backward", _scan_backward, "CompositeExplicitAutograd")
torch.library.register_fake("devsim::scan", _scan_shapes, lib=_library)
torch.library.register_fake("devsim::scan_backward", _scan_backward_shapes, lib=_library)
torch.library.register_autograd("devsim::scan", _gradients, setup_context=_save, lib=_library)
torch.library.register_autograd("devsim::scan_backward", no_second_order, lib=_library)
