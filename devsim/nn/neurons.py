"""A layer of device neurons."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from devsim.compiler.step import DRAW, LARGEST_DRAW, RESET_GRADIENTS
from devsim.config.field import Field
from devsim.config.units import format_quantity
from devsim.engine.backends import BACKENDS
from devsim.engine.operators import untraced, working_dtype
from devsim.errors import DevsimError, check_choice, quote, warn_once
from devsim.nn.context import TimeLayer, context
from devsim.nn.parameters import NeuronParameters
from devsim.nn.surrogate import Sigmoid, Surrogate
from devsim.nn.time import check_time_axis, held_source
from devsim.nn.values import fits, read_shape
from devsim.physics.profile import Profile, ProfileLike, load_profile

State = dict[str, Tensor]

_SHOWN_VALUES = 6  # in a repr; a circuit may have hundreds


class Neurons(TimeLayer):
    """A layer of neurons, each of which is one copy of a profile's device.

    The input is `[T, B, ...]`: T time steps of the profile's `dt`, B samples, then the neurons. Each value x
    drives its neuron for one step with `input_offset + input_scale * x`, in volts or amperes, clipped to the
    profile's `drive_range`. The output has the same shape: 1 where the neuron fired, and 0 elsewhere.

    Every call starts at rest, unless `run` is given a state or the call is inside `devsim.carry`.

    A learned parameter is trained through a plain number that starts at 0, on a logarithmic scale if the
    parameter is positive. One learning rate therefore suits picofarads and megohms, and weight decay pulls toward
    the starting value. The model's bounds, and simple requirements such as `V_reset < V_th`, always hold. If
    learning breaks a compound requirement, or makes an Euler step diverge, the layer raises an error.

    Physical values stay float64 under `.half()` and `.float()`. The state dict holds those that were passed in,
    drawn from a spread or learned, with `__` for a dot in a name. It does not hold the profile.

    Args:
        profile: The device: a `Profile`, a built-in name, a path or a mapping.
        shape: The shape of the neurons, for values that differ between them. It broadcasts against the input's
            last axes, so `(C, 1, 1)` gives each channel one value. Without it, a spread is drawn at the first
            call, and input of four axes gives one warning, since it might be images with no time axis.
        parameters: Values that replace the profile's, by name: numbers in SI or text such as `"2 nF"`. Give one
            for all neurons, or an array with one for each.
        surrogate: The smooth step whose slope stands in for the spike's in training, from `devsim.surrogate`.
            The default is `Sigmoid()`.
        reset_grad: How the gradient passes through a reset. With h the voltage before it, s the spike and σ the
            surrogate, ∂v/∂h is (1 − s) + (V_reset − h) σ′ for `"surrogate"`, 1 − s for `"detach"`, and
            (1 − σ) + (V_reset − h) σ′ for `"smooth"`.
        learn: The names of physical parameters to train: for each neuron if there is a `shape`, and else shared.
        backend: What runs the steps: `"cpu"` or `"gpu"` for a compiled kernel, `"reference"` for a plain PyTorch
            loop, or `"auto"` for the kernel that suits the input.
        seed: The seed of the values drawn from the profile's spread. By default it follows `torch.manual_seed`.
        output: A state, unknown, named quantity or output of the model, to return in place of spikes. It is read
            in SI at the end of each step, after any reset; a condition reads as 0 or 1. The model then needs no
            `spike` event.
    """

    def __init__(
        self,
        profile: ProfileLike,
        shape: int | Sequence[int] | None = None,
        *,
        parameters: Mapping[str, Any] | None = None,
        surrogate: Surrogate | None = None,
        reset_grad: str = "surrogate",
        learn: Sequence[str] = (),
        backend: str = "auto",
        seed: int | None = None,
        output: str | None = None,
    ) -> None:
        super().__init__()
        check_choice("Neurons(reset_grad)", reset_grad, RESET_GRADIENTS)
        check_choice("Neurons(backend)", backend, BACKENDS)
        if not isinstance(surrogate, Surrogate | None):
            raise DevsimError(
                f"Neurons(surrogate): got {quote(surrogate)}. Pass one such as devsim.surrogate.ATan()."
            )
        if not isinstance(parameters, Mapping | None):
            raise DevsimError(
                f"Neurons(parameters): got {quote(parameters)}. Pass a dict such as {{'C_m': '2 nF'}}."
            )
        self.backend = backend
        self.shape = read_shape(shape)
        names = [learn] if isinstance(learn, str) else list(learn)
        self.circuit = NeuronParameters(
            load_profile(profile),
            self.shape,
            parameters or {},
            names,
            surrogate or Sigmoid(),
            reset_grad,
            seed,
            output,
        )

    @property
    def profile(self) -> Profile:
        """The layer's profile, with the time step that was chosen if it had none."""
        return self.circuit.profile

    @property
    def output(self) -> str | None:
        """The name of what the layer returns; None for spikes."""
        return self.circuit.output

    def physical_values(self) -> dict[str, Tensor]:
        """Return every physical parameter as it is now, in SI and float64. Learned ones carry gradients."""
        return {name: value.clone() for name, value in self.circuit.values().items()}

    def describe(self) -> dict[str, str]:
        """Return every physical parameter with its unit; per-neuron values as "lowest to highest"."""
        described = {}
        for name, value in self.circuit.values().items():
            unit = self.profile.model.parameters[name].unit
            ends = [format_quantity(end.item(), unit) for end in value.detach().aminmax()]
            described[name] = " to ".join(dict.fromkeys(ends))
        return described

    def forward(self, x: Tensor) -> Tensor:
        """Return the spikes, or else `output`, for `x` `[T, B, ...]`, in the same shape.

        NaN in the input or the state comes out as NaN, never as silence.
        """
        if self.single_step():
            return self.continued(self.checked_step(x)).squeeze(0)
        return self.continued(self.checked_sequence(x))

    def continued(self, x: Tensor) -> Tensor:
        """Return the spikes for checked input, from the carried state if there is one."""
        stream = self.stream()
        if stream is None:
            return self.scan(x)[0]
        slot = stream.slot(self)
        slot.check_fits(x)
        first = None if slot.state is None else slot.state.to(x.device, working_dtype(x.dtype))
        spikes, slot.state = self.scan(x, first, keep=True, elapsed=slot.steps)
        slot.steps += x.shape[0]
        return spikes

    def run(self, x: Tensor, state: Mapping[str, Any] | None = None) -> tuple[Tensor, State]:
        """Run from a given state, and return the spikes together with the state after the last step.

        Args:
            x: The input, `[T, B, ...]`.
            state: The model's states by name, as tensors `[B, ...]` in SI. A number, or text such as `"0.3 V"`,
                sets all neurons alike. A state that is left out starts at rest.
        """
        return self._run(self.checked_sequence(x), state)

    def step(self, x_t: Tensor, state: Mapping[str, Any] | None = None) -> tuple[Tensor, State]:
        """Do what `run` does, for one time step: `x_t` and the spikes are `[B, ...]`."""
        spikes, state = self._run(self.checked_step(x_t), state)
        return spikes.squeeze(0), state

    def _run(self, x: Tensor, state: Mapping[str, Any] | None) -> tuple[Tensor, State]:
        spikes, last = self.scan(x, None if state is None else self._stack(state, x[0]), keep=True)
        return spikes, {name: last[i] for i, name in enumerate(self.circuit.engine.program.states)}

    def checked_sequence(self, x: Tensor) -> Tensor:
        check_time_axis("Neurons", x)
        self.check_time_whole()
        if x.ndim == 4 and self.shape is None and not torch.compiler.is_compiling():
            warn_once(
                f"Neurons got shape {list(x.shape)} and takes the first axis for time. If this is [B, C, H, W], put "
                "devsim.Repeat(T) in front; if it is meant, pass shape= to the layer.",
                key="four axes",
            )
        return self.checked(x)

    def checked_step(self, x: Tensor) -> Tensor:
        if not isinstance(x, Tensor) or x.ndim < 2:
            raise DevsimError(
                f"Neurons: got {quote(getattr(x, 'shape', x))}, but one step is a tensor [B, ...]."
            )
        return self.checked(x.unsqueeze(0))

    def checked(self, x: Tensor) -> Tensor:
        if self.circuit.spread and self.circuit.awaits_draw:
            self.circuit.draw(x.shape[2:])
        if not fits(self.circuit.shape, x.shape[2:]):
            raise DevsimError(
                f"Neurons: the input is [T, B, ...] = {list(x.shape)}, but the neurons have shape "
                f"{list(self.circuit.shape)}. Check the time axis, and that the trailing axes match."
            )
        if x.is_complex():
            raise DevsimError(f"Neurons: got {x.dtype}. Pass real numbers.")
        if self.output and x.dtype == torch.float16 and not torch.compiler.is_compiling():
            warn_once(
                f"Neurons(output={self.output!r}) returns SI values in its input's float16, which loses those below "
                "6e-5. Pass bfloat16 or float32 for smaller ones."
            )
        return x if x.is_floating_point() else x.to(torch.get_default_dtype())

    def _at_rest(self, like: Tensor, coefficients: Tensor) -> State:
        engine = self.circuit.engine
        state = dict(zip(engine.program.states, engine.start(coefficients, like), strict=True))
        if self.profile.model.resting:
            state |= {name: x.to(state[name]).expand_as(like) for name, x in self.circuit.settled().items()}
        if DRAW in state:
            draw = torch.randint(-LARGEST_DRAW, LARGEST_DRAW, like.shape, device=like.device)
            state[DRAW] = (draw + (draw >= 0)).to(working_dtype(like.dtype))
        return state

    def _stack(self, state: Mapping[str, Any], like: Tensor) -> Tensor:
        names, dtype = self.circuit.engine.program.states, working_dtype(like.dtype)
        if not isinstance(state, Mapping):
            raise DevsimError(
                f"Neurons: state is a {type(state).__name__}. Pass a dict such as {{{names[0]!r}: ...}}."
            )
        rows = {}
        if any(name not in state for name in names):
            rows = self._at_rest(like, self.circuit.coefficients())
        for name, value in state.items():
            check_choice("Neurons: state", name, names)
            declared = self.profile.model.states.get(name) or self.profile.model.unknowns.get(name)
            if not isinstance(value, Tensor):
                given = Field.of(value, "Neurons", f"state[{name!r}]")
                number = given.quantity(declared.unit if declared else "1")
                if declared and declared.values and number not in declared.values:
                    raise given.wrong(f"one of {list(declared.values)}")
                value = like.new_full(like.shape, number, dtype=dtype)
            elif value.shape != like.shape:
                raise DevsimError(
                    f"Neurons: state[{name!r}] has shape {list(value.shape)}, but a step of this input has shape "
                    f"{list(like.shape)}. Pass a state from the same batch, or None to start at rest."
                )
            rows[name] = value.to(like.device, dtype)
        return torch.stack([rows[name] for name in names])

    def scan(
        self,
        x: Tensor,
        first: Tensor | None = None,
        keep: bool = False,
        elapsed: int = 0,
        coefficients: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The unchecked call behind the others; states are stacked, [states, B, ...]."""
        source, circuit = held_source(x), self.circuit
        coefficients = circuit.coefficients() if coefficients is None else coefficients
        if first is None and (circuit.profile.threshold_noise or circuit.profile.model.resting):
            first = torch.stack(list(self._at_rest(x[0], coefficients).values()))
        arguments = (
            self.backend,
            x if source is None else source.unsqueeze(0),
            coefficients,
            first,
            x.shape[0],
            keep,
        )
        scan = self._scan_with_unknowns if circuit.profile.model.unknowns else circuit.engine.scan
        if not context.observers:
            return scan(*arguments)
        call = functools.partial(scan, *arguments)
        for observer in context.observers:
            call = functools.partial(observer.observe, self, x, elapsed, call)
        return call()

    def _scan_with_unknowns(
        self, backend: str, x: Tensor, coefficients: Tensor, first: Tensor | None, steps: int, keep: bool
    ) -> tuple[Tensor, Tensor]:
        """Say why spikes are NaN, where looking at them does not wait for a device or break a trace."""
        spikes, last = self.circuit.engine.scan(backend, x, coefficients, first, steps, keep)
        if x.device.type != "cpu" or not untraced(x) or not spikes.detach().sum().isnan():
            return spikes, last
        failed = spikes.isnan() & x.isfinite().all(0) & (True if first is None else first.isfinite().all(0))
        if not failed.any():
            return spikes, last
        place, model = failed.nonzero()[0].tolist(), self.profile.model
        drive = self.circuit.drive(float(x.expand_as(spikes)[tuple(place)]))
        raise DevsimError(
            f"Neurons: model {model.name!r}: found no solution for {', '.join(model.unknowns)} at x{place}, a drive "
            f"of {format_quantity(drive, model.input_unit)}. Check that the equations '0 = ...' have one there, and "
            "that the step is short enough for the states to stay finite."
        )

    def extra_repr(self) -> str:
        shape = [] if self.shape is None else [f"shape={self.shape}"]
        described = {} if self.circuit.fixed_coefficients.is_meta else self.describe()
        values = [f"{name}={text}" for name, text in described.items()]
        if len(values) > _SHOWN_VALUES + 1:
            values[_SHOWN_VALUES:] = [f"{len(values) - _SHOWN_VALUES} more values"]
        values.append(f"dt={format_quantity(self.circuit.dt, 's')}")
        learned = [f"learn={self.circuit.learned}"] if self.circuit.learned else []
        output = [f"output={self.output!r}"] if self.output else []
        return ", ".join([self.profile.name, *shape, *values, *learned, *output])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"
