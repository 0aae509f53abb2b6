"""Linear and convolutional layers whose weights are held by memristive cells."""

from __future__ import annotations

import functools
import math
import weakref
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from devsim.config.field import Field
from devsim.config.units import format_quantity
from devsim.errors import check_choice
from devsim.nn.cells import Cells
from devsim.nn.spike_layers import SpikeConv2d, SpikeLinear
from devsim.physics.profile import Profile, ProfileLike, load_profile

UPDATES = ("program", "pulses")
_HEADROOM = 3.0  # for weights to grow into, once they live in the cells


class Synapses(nn.Module):
    """What both layers share. Gradients pass straight through the cells to `weight`; the bias is digital."""

    weight: Tensor

    def _make_cells(self, profile: ProfileLike, update: str, w_max: float | None, seed: int | None) -> None:
        check_choice(f"{type(self).__name__}(update)", update, UPDATES)
        given = Field.of(w_max, type(self).__name__, "w_max")
        self.update, self.w_max = update, None if w_max is None else given.quantity("1", positive=True)
        self.cells = Cells(load_profile(profile), tuple(self.weight.shape), seed).to(self.weight.device)

    @property
    def profile(self) -> Profile:
        """The profile of the cells."""
        return self.cells.profile

    @property
    def awaits_programming(self) -> bool:
        """Will the next `write()` be the first, which programs the cells that pulses then change?"""
        return self.update == "pulses" and not self.cells.w_max

    def apply_weight(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        raise NotImplementedError

    def _full_scale(self, weight: Tensor) -> Tensor:
        """Without a given w_max, clip the rare large weights, and the more so the fewer levels there are."""
        if self.w_max is not None:
            return weight.new_full((), self.w_max)
        largest, levels = weight.abs().amax().clamp_min(1e-30), self.cells.defects["levels"] or 64
        deviations = 1.2 + 0.55 * math.log2(levels - 1)  # about the least squared error for normal weights
        return (
            largest
            if self.cells.ideal
            else torch.minimum(largest, deviations * weight.square().mean().sqrt() + 1e-30)
        )

    @property
    def _headroom(self) -> float:
        """Less with few levels, where it would round all the first weights to 0."""
        if self.update != "pulses" or self.w_max:
            return 1
        levels = self.cells.defects["levels"]
        return min(_HEADROOM, math.sqrt(levels - 1)) if levels else _HEADROOM

    def _read(self, fresh_error: bool) -> tuple[Tensor, Tensor]:
        """Return the conductances [2, ...] and the weight that a difference of one siemens stands for."""
        cells, device = self.cells, self.weight.device
        # The cells stay on the CPU where the device has no float64.
        weight = self.weight.detach().to(
            cells.w_max.device, torch.promote_types(self.weight.dtype, torch.float32)
        )
        scale = self._full_scale(weight) * self._headroom
        conductance = cells.programmed(weight / scale, fresh_error)
        if self.update == "pulses":
            conductance = torch.where(cells.w_max > 0, cells.conductance.to(weight.dtype), conductance)
            scale = torch.where(cells.w_max > 0, cells.w_max.to(weight.dtype), scale)
        return cells.read(conductance).to(device), (scale / cells.range).to(device)

    def conductances(self) -> Tensor:
        """Return G⁺ and G⁻, `[2, *weight.shape]` in siemens, as eval mode reads them, without the read noise."""
        return self._read(False)[0]

    def effective_weight(self) -> Tensor:
        """Return the weights that the cells hold in eval mode, defects included, without the read noise."""
        conductance, unit = self._read(False)
        return ((conductance[0] - conductance[1]) * unit).to(self.weight.dtype)

    @property
    def _is_exact(self) -> bool:
        return self.update == "program" and self.cells.ideal and self.w_max is None

    def _held_weight(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the weight to apply, with the gradient of `weight`, and the reading that it came from."""
        if self.update == "pulses" and not torch.compiler.is_compiling():
            _pulsed_layers().add(self)
        conductance, unit = self._read(self.training)
        held = ((conductance[0] - conductance[1]) * unit).to(self.weight.dtype)
        return held + (self.weight - self.weight.detach()), conductance, unit

    def steady_weight(self) -> Tensor | None:
        """Return the weight that every call applies, or None if each call draws noise afresh."""
        if self._is_exact:
            return self.weight
        reprogrammed = self.training and (self.update == "program" or self.awaits_programming)
        defects = self.cells.defects
        if defects["read_noise"] or (reprogrammed and defects["program_noise"]):
            return None
        return self._held_weight()[0]

    def forward(self, input: Tensor) -> Tensor:
        bias: Any = self.bias
        if self._is_exact:
            return self.apply_weight(input, self.weight, bias)
        held, conductance, unit = self._held_weight()
        output = self.apply_weight(input, held, bias)
        if not (noise := self.cells.defects["read_noise"]):
            return output
        with torch.no_grad():
            # Independent noise on every cell and reading sums to one normal value for each output.
            variance = self.apply_weight(
                input.square(), (conductance * unit).square().sum(0).to(held.dtype), None
            )
            deviation = variance.clamp_min_(0).sqrt_().mul_(noise)
        return output + deviation * torch.randn_like(output)

    @torch.no_grad()
    def write(self) -> None:
        """Bring the cells to the values in `weight`.

        With `update="program"` this programs the chip afresh, with new errors. With `"pulses"`, the first call
        programs the cells and later ones send pulses. A torch optimiser's step then calls it for you; call it
        yourself after any other change to the weights.
        """
        cells, weight = self.cells, self.weight.to(self.cells.w_max.device).double()
        written = cells.w_max
        if self.update == "program":
            cells.error.normal_()
            return
        if self.awaits_programming:
            written.copy_(self._full_scale(weight) * self._headroom)
            cells.conductance.copy_(cells.programmed(weight / written, fresh_error=False))
            self.weight.copy_(self._written_weight().to(self.weight.dtype))
            return
        steps = cells.steps
        wanted = (weight - self._written_weight()) * (steps / written)
        cells.move(wanted.trunc().clamp_(-steps, steps))
        # What is too small for a step stays in `weight`, and adds up.
        self.weight.copy_((self._written_weight() + wanted.frac() * (written / steps)).to(self.weight.dtype))

    def _written_weight(self) -> Tensor:
        cells = self.cells
        return (cells.conductance[0] - cells.conductance[1]) * (cells.w_max / cells.range)

    def __repr__(self) -> str:
        cells = self.cells
        low, high = (format_quantity(end, "S") for end in (cells.low, cells.low + cells.range))
        levels = f", levels={cells.defects['levels']:g}" if cells.defects["levels"] else ""
        return (
            f"{type(self).__name__}({self.extra_repr()}, {self.profile.name}, G={low} to {high}{levels}, "
            f"update={self.update!r})"
        )


@functools.cache
def _pulsed_layers() -> weakref.WeakSet[Synapses]:
    """Return the layers that an optimiser's step must be turned into pulses for."""
    layers: weakref.WeakSet[Synapses] = weakref.WeakSet()

    def after_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        by_weight = {layer.weight: layer for layer in list(layers)}
        for group in optimizer.param_groups if by_weight else ():
            for weight in group["params"]:
                if weight in by_weight and weight.grad is not None:
                    by_weight[weight].write()

    register_optimizer_step_post_hook(after_step)
    return layers


class SynapseLinear(Synapses, SpikeLinear):
    """A linear layer whose weights are held in pairs of memristive cells, with those cells' defects.

    It maps `[..., in_features]` to `[..., out_features]`. Each weight is W = w_max (G⁺ − G⁻) / (G_max − G_min).
    Gradients pass straight through the cells to `weight`, and the bias is digital. With no defects it equals
    `torch.nn.Linear`. Wire resistance and sneak paths are not modelled.

    Args:
        in_features: The number of inputs.
        out_features: The number of outputs.
        profile: The cell: a `Profile`, a built-in name, a path or a mapping.
        bias: Whether to add a trainable offset to each output.
        update: With `"program"`, `weight` is the target of programming: training sees the defects, with new
            programming errors at each step, and eval mode sees one programmed chip. With `"pulses"`, the cells hold
            the weights: each step of a torch optimiser becomes whole pulses, and the remainder adds up digitally.
            In cells with `levels` it becomes whole levels, and pulses go on until the cell is there.
        w_max: The weight that a cell's whole range stands for. By default it follows from the weights, and clips
            the rare large ones, the more so the fewer levels there are. With `"pulses"` it is up to three times
            that, so that the weights can grow.
        seed: The seed of the chip's spread and defects. By default it follows `torch.manual_seed`.

    Attributes:
        cells (torch.nn.Module): Each cell's history: `cells.writes` (pulses), `cells.write_energy` (joules),
            `cells.failed()`, and `cells.state_NAME` for a further state of the model. All are
            `[2, *weight.shape]`, the positive cells first, and are restored with the state dict.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        profile: ProfileLike = "reram_synapse",
        bias: bool = True,
        *,
        update: str = "program",
        w_max: float | None = None,
        seed: int | None = None,
    ) -> None:
        SpikeLinear.__init__(self, in_features, out_features, bias)
        self._make_cells(profile, update, w_max, seed)

    apply_weight = SpikeLinear.apply_weight


class SynapseConv2d(Synapses, SpikeConv2d):
    """A convolution whose weights are held in pairs of memristive cells, as in `SynapseLinear`.

    One set of cells serves all positions in the image. It takes `[B, C, H, W]`, so put it inside `PerStep`.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        kernel_size: The kernel's side, or its height and width.
        profile: The cell, as for `SynapseLinear`.
        update: `"program"` or `"pulses"`, as for `SynapseLinear`.
        w_max: The weight that a cell's whole range stands for, as for `SynapseLinear`.
        seed: The seed of the chip's spread and defects. By default it follows `torch.manual_seed`.
        **options: Further arguments of `torch.nn.Conv2d`, such as `stride` and `padding`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        profile: ProfileLike = "reram_synapse",
        *,
        update: str = "program",
        w_max: float | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        SpikeConv2d.__init__(self, in_channels, out_channels, kernel_size, **options)
        self._make_cells(profile, update, w_max, seed)

    apply_weight = SpikeConv2d.apply_weight
