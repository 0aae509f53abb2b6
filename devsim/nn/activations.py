"""Tell a network's activations from its other modules: by their class, or by what they compute."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

# Sigmoid and softmax are left out: they are mostly gates and probabilities.
ACTIVATIONS: tuple[type[nn.Module], ...] = (
    nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.RReLU, nn.ELU, nn.SELU, nn.CELU, nn.GELU, nn.SiLU, nn.Mish,
    nn.Hardswish, nn.Hardtanh, nn.Softplus, nn.Tanh,
)  # fmt: skip


def is_activation(module: nn.Module, kinds: Sequence[type[nn.Module]]) -> bool:
    """Is it one of `kinds`, or a class of the user's that computes the same? By default any rectifier counts too."""
    if isinstance(module, tuple(kinds)):
        return True
    if not _is_own_function(module):
        return False
    x = _trial_input()
    y, alone = _response(module, x.clone()), _response(module, x[1:, 1:2, :2, :2].clone())
    if y is None or alone is None or not torch.allclose(y[1:, 1:2, :2, :2], alone, atol=1e-6):
        return False  # it does not take each number by itself
    if kinds is ACTIVATIONS and _rectifies(x.flatten(), y.flatten()):
        return True
    known = (_response(kind().eval(), x.clone()) for kind in kinds if kind in ACTIVATIONS)
    return any(other is not None and torch.allclose(y, other, atol=2e-3) for other in known)


def acts_in_place(module: nn.Module) -> bool:
    if not _is_own_function(module):
        return getattr(module, "inplace", False)
    _response(module, x := _trial_input())
    return not torch.equal(x, _trial_input())


def _is_own_function(module: nn.Module) -> bool:
    """It may have a number to learn, as Swish has, but no layers or weights."""
    return (
        not type(module).__module__.startswith("torch.")
        and not list(module.children())
        and all(each.numel() == 1 for each in (*module.parameters(), *module.buffers()))
    )


def _trial_input() -> Tensor:
    """From -6 to 6 in quarters, shaped as images."""
    return (torch.arange(-24.0, 24.0, device="cpu") / 4).view(2, 2, 4, 3)


def _response(module: nn.Module, x: Tensor) -> Tensor | None:
    """Return what a copy of the module gives, if that is shaped like `x`."""
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            y = copy.deepcopy(module).to(x).eval()(x)
    except Exception:  # whatever else the module is for, it need not take this input
        return None
    return y.to(x) if isinstance(y, Tensor) and y.shape == x.shape else None


def _rectifies(x: Tensor, y: Tensor) -> bool:
    """It passes through 0, rises beyond what a gate gives, and holds back negative input."""
    rising = bool((y[x >= 0].diff() >= 0).all())
    return (
        rising and abs(y[x == 0].item()) < 1e-6 and y[-1].item() > max(1.5, 2 * y[x < 0].abs().max().item())
    )
