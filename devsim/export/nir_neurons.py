"""A layer of neurons as a NIR node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.export.linear_neuron import LinearNeuron, NotLinearError, Stage, linear_neuron
from devsim.nn.neurons import Neurons
from devsim.nn.values import fits

Shape = tuple[int, ...]
Lost = dict[str, None]  # an ordered set


def neuron_node(
    nir: Any, layer: Neurons, shape: Shape, feeders: Sequence[Any], dt: float | None, lost: Lost
) -> Any:
    """Return the node. `feeders` are the weight nodes whose sum is its input, if all are; they may be changed."""
    circuit, profile, spikes = layer.circuit, layer.profile, not layer.output
    if circuit.awaits_draw:
        circuit.draw(shape)
    if not fits(circuit.shape, shape):
        raise DevsimError(
            f"to_nir: neurons of shape {list(circuit.shape)} get an input of {list(shape)}. Check input_shape."
        )
    values = {name: value.detach().cpu().numpy() for name, value in circuit.values().items()}
    try:
        neuron = linear_neuron(profile, values, (circuit.input_scale, circuit.input_offset), layer.output, dt)
        if dt is not None and spikes:
            neuron = _in_units_of_the_input(neuron, dt, feeders, shape)
        if dt is not None or len(neuron.stages) == 2 or not np.any(neuron.stages[0].leak):
            neuron = _without_bias(neuron, feeders, shape)
        kind, arguments, starts = _arguments(neuron)
    except NotLinearError as reason:
        model = profile.model
        implicit = f" NIR cannot solve for unknowns ({', '.join(model.unknowns)})." * bool(model.unknowns)
        kinds, remedy = "IF nor its LIF", "ideal_if, ideal_lif, vo2_rc and cuba_lif can be exported."
        if layer.output:
            kinds, remedy = "I nor its LI", "Read out a linear model that has no reset."
        raise DevsimError(
            f"to_nir: model {model.name!r} is neither NIR's {kinds}, with or without a synaptic current: "
            f"{reason}.{implicit} {remedy}"
        ) from None

    step = f"the time step ({profile.integrator}, {format_quantity(circuit.dt, 's')})"
    notes = {
        f"{step}, so name the peer's with dt= or --dt": dt is None,
        f"the {profile.substeps} substeps, so a neuron is reset only as a step ends": spikes
        and profile.substeps > 1,
        "that the membrane lags its synaptic current by up to a step": neuron.lags,
        f"the drive range, {profile.range_text()}, so nothing is clipped": profile.drive_range,
        "the starting state": any(map(np.any, starts)),
        "the threshold noise": spikes and profile.threshold_noise,
        "a reset to other than 0, if the peer ignores v_reset as snnTorch does": dt and np.any(neuron.reset),
        "the circuit's energy": True,
    }
    lost.update(dict.fromkeys(note for note, applies in notes.items() if applies))
    arrays = {name: np.broadcast_to(value + 0.0, shape).astype(float) for name, value in arguments.items()}
    return getattr(nir, kind)(**arrays, metadata={"dt": dt or circuit.dt})


def _by_row(value: Any, shape: Shape) -> np.ndarray | None:
    """Return one value for each row of the weights in front, or None if it varies within a channel."""
    rows = np.broadcast_to(value, shape).reshape(shape[0], -1)
    return rows[:, 0] if (rows == rows[:, :1]).all() else None


def _in_units_of_the_input(
    neuron: LinearNeuron, dt: float, feeders: Sequence[Any], shape: Shape
) -> LinearNeuron:
    """Return it as step-based simulators want it: from 0, each step adds its input, and all share a threshold."""
    if not all(np.all(stage.gain) for stage in neuron.stages):
        raise NotLinearError("its input has no effect")
    neuron = neuron.mapped(1.0, -neuron.stages[-1].start)
    gain = np.prod(np.broadcast_arrays(*(stage.gain * dt for stage in neuron.stages)), 0)
    neuron = neuron.mapped(1 / np.abs(gain))
    common = np.max(neuron.threshold)
    if feeders and np.all(neuron.threshold > 0):
        factor = common / neuron.threshold
        if (rows := _by_row(np.sign(gain) * factor, shape)) is not None:
            for feeder in feeders:
                feeder.weight = (feeder.weight.T * rows).T
            feeders[0].bias = feeders[0].bias * rows
            neuron = neuron.mapped(factor).fed(np.sign(gain) * factor)
            neuron = LinearNeuron(neuron.stages, common, neuron.reset, neuron.lags)  # equal to the last bit
    if len(neuron.stages) == 2:
        neuron = neuron.with_current(neuron.stages[1].gain * dt)
    return neuron


def _without_bias(neuron: LinearNeuron, feeders: Sequence[Any], shape: Shape) -> LinearNeuron:
    """Move the first stage's constant into the weights' bias: only LIF has a place for it, and few peers use that."""
    if len(neuron.stages) == 2:
        neuron = neuron.with_current(1.0, -neuron.stages[0].start)
    first = neuron.stages[0]
    if not feeders or not np.all(first.gain) or (rows := _by_row(first.bias / first.gain, shape)) is None:
        return neuron
    feeders[0].bias = feeders[0].bias + rows
    stages = (Stage(first.leak, first.gain, 0.0, first.start), *neuron.stages[1:])
    return LinearNeuron(stages, neuron.threshold, neuron.reset, neuron.lags)


def _arguments(neuron: LinearNeuron) -> tuple[str, dict[str, Any], list[Any]]:
    """Match NIR's tau dv/dt = v_leak - v + r I, with tau_syn dI/dt = w_in x - I or I = x; or its dv/dt = r x.

    Returns the node's class and arguments, and the values from which its states should start.
    """
    fires = neuron.threshold is not None
    levels = {"v_threshold": neuron.threshold, "v_reset": neuron.reset} if fires else {}
    if len(neuron.stages) == 1 and not np.any((only := neuron.stages[0]).leak):
        if np.any(only.bias):
            raise NotLinearError(
                "it has a bias but no leak, and no weights in front that could take the bias"
            )
        return "IF" if fires else "I", {"r": only.gain} | levels, [only.start]
    if not all(np.all(stage.leak < 0) for stage in neuron.stages):
        raise NotLinearError("not all of its states leak")
    if len(neuron.stages) == 2:
        neuron = neuron.with_current(1.0, neuron.stages[0].bias / neuron.stages[0].leak)
    first, last = neuron.stages[0], neuron.stages[-1]
    own = {"r": -last.gain / last.leak, "v_leak": -last.bias / last.leak} | levels
    if len(neuron.stages) == 1:
        return "LI" + "F" * fires, {"tau": -1 / last.leak} | own, [last.start]
    times = {"tau_syn": -1 / first.leak, "tau_mem": -1 / last.leak}
    return "CubaLI" + "F" * fires, times | {"w_in": -first.gain / first.leak} | own, [first.start, last.start]
