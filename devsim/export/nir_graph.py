"""Export a network to the Neuromorphic Intermediate Representation."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from devsim.analysis.relaxation import OFF, ON, oscillator_of
from devsim.compiler.adjoint import derivative
from devsim.config.units import format_quantity
from devsim.errors import DevsimError, warn_once
from devsim.export.checkpoint import load_network, read_tensors
from devsim.files import replacing
from devsim.nn.encode import SpikeEncoder
from devsim.nn.multi_head import MultiHead
from devsim.nn.neurons import Neurons
from devsim.nn.recurrent import Recurrent
from devsim.nn.synapses import Synapses
from devsim.nn.time import Rate, TimeSource
from devsim.physics.expression import evaluate, symbols_in


def to_nir(net: nn.Module, input_shape: Sequence[int] | None = None, head: int | None = None) -> Any:
    """Return a `nir.NIRGraph`, with time in seconds and voltages in volts. `.metadata["lost"]` says what it lacks.

    `input_shape` is that of one sample; it is needed if the network starts with a convolution.
    """
    try:
        import nir
    except ImportError:
        raise DevsimError("NIR is not installed. Install devsim's 'nir' extra.") from None
    lost: dict[str, None] = {}
    layers = list(_in_order(net, head, lost))
    if input_shape is None:
        first = next((layer for layer in layers if not isinstance(layer, nn.Flatten)), None)
        if not isinstance(first, nn.Linear):
            raise DevsimError(
                "to_nir: the size of the input is not known. Pass input_shape, such as (1, 28, 28)."
            )
        input_shape = (first.in_features,)
    shape = tuple(input_shape)
    nodes, edges, last = {"input": nir.Input(np.array(shape))}, list[tuple[str, str]](), "input"
    for layer in layers:
        if isinstance(layer, nn.Flatten) and len(shape) == 1:
            continue
        node, shape = _node(nir, layer.neurons if isinstance(layer, Recurrent) else layer, shape, lost)
        name = f"{type(node).__name__.lower()}{len(nodes)}"
        nodes[name], edges, last = node, [*edges, (last, name)], name
        if isinstance(layer, Recurrent):
            nodes[f"{name}_feedback"] = nir.Linear(_weight(layer.feedback, lost))
            edges += [(name, f"{name}_feedback"), (f"{name}_feedback", name)]
            lost["the delay of one step in the feedback"] = None
    nodes["output"] = nir.Output(np.array(shape))
    warn_once(f"NIR does not hold {'; '.join(lost)}.")
    return nir.NIRGraph(nodes, [*edges, (last, "output")], metadata={"lost": "; ".join(lost)})


def write_nir(checkpoint: Path, out: Path, head: int | None) -> str:
    """Export a stored network, and return what is lost."""
    graph = to_nir(load_network(checkpoint), read_tensors(checkpoint)[1].get("input_shape"), head)
    with replacing(out) as scratch:
        importlib.import_module("nir").write(scratch, graph)
    return graph.metadata["lost"]


def _in_order(module: nn.Module, head: int | None, lost: dict[str, None]) -> Iterator[nn.Module]:
    if isinstance(module, SpikeEncoder):
        lost[f"the {type(module).__name__} encoder, so feed it spikes"] = None
    elif isinstance(module, TimeSource) and module.steps:
        lost[f"that the input is held for {module.steps} steps"] = None
    if isinstance(module, Rate) or getattr(module, "readout", None) == "rate":
        lost["the mean over time, so average its output"] = None
    if isinstance(module, MultiHead):
        if head is None or not 0 <= head < len(module.heads):
            raise DevsimError(
                f"to_nir: the network has {len(module.heads)} heads. Choose one, from 0, with head= or --head."
            )
        yield from (
            layer for part in (module.body, module.heads[head]) for layer in _in_order(part, None, lost)
        )
    elif isinstance(module, nn.Sequential):
        yield from (layer for child in module for layer in _in_order(child, head, lost))
    elif not isinstance(module, TimeSource | Rate | nn.Dropout | nn.Identity):
        yield module


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def _weight(layer: Any, lost: dict[str, None]) -> np.ndarray:
    if isinstance(layer, Synapses):
        lost["the cells and their read noise; the weights are those that they hold now"] = None
    return _array(layer.effective_weight() if isinstance(layer, Synapses) else layer.weight)


def _node(nir: Any, layer: Any, shape: tuple[int, ...], lost: dict[str, None]) -> tuple[Any, tuple[int, ...]]:
    """Return the node, and the shape of its output."""
    if isinstance(layer, Neurons):
        return _neurons(nir, layer, shape, lost), shape
    if isinstance(layer, nn.Flatten):
        return nir.Flatten({"input": np.array(shape)}, start_dim=0), (int(np.prod(shape)),)
    if isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.padding_mode == "zeros"):
        weight = _weight(layer, lost)
        bias = np.zeros(len(weight)) if layer.bias is None else _array(layer.bias)
        if isinstance(layer, nn.Linear):
            return nir.Affine(weight, bias), (len(weight),)
        node = nir.Conv2d(shape[1:], weight, layer.stride, layer.padding, layer.dilation, layer.groups, bias)
        return node, tuple(int(size) for size in node.output_type["output"])
    if isinstance(layer, nn.AvgPool2d) and not layer.ceil_mode:
        geometry = (
            np.broadcast_to(getattr(layer, name), 2).copy() for name in ("kernel_size", "stride", "padding")
        )
        return nir.AvgPool2d(*geometry), tuple(layer(torch.zeros(shape)).shape)
    raise DevsimError(
        f"to_nir: got a {type(layer).__name__}. Use sequences of Linear, Conv2d, AvgPool2d, Flatten and Neurons."
    )


def _neurons(nir: Any, layer: Neurons, shape: tuple[int, ...], lost: dict[str, None]) -> Any:
    """Match dv/dt = leak v + gain x + rest to NIR's tau dv/dt = v_leak - v + r x, or its dv/dt = r x."""
    circuit, model = layer.circuit, layer.profile.model
    oscillator = oscillator_of(model)
    slopes = (
        [derivative(oscillator.rate_of[OFF], name) for name in (oscillator.state, model.input)]
        if oscillator
        else []
    )
    if (
        not oscillator
        or oscillator.discharges
        or {oscillator.state, model.input} & set(symbols_in(*slopes, oscillator.end_of[ON]))
    ):
        implicit = f" NIR cannot solve for unknowns ({', '.join(model.unknowns)})." * bool(model.unknowns)
        raise DevsimError(
            f"to_nir: model {model.name!r} is neither NIR's IF nor its LIF, which have one linear equation and a reset "
            f"to a fixed level.{implicit} ideal_if, ideal_lif and vo2_rc can be exported."
        )
    if circuit.awaits_draw:
        circuit.draw(shape)
    values = {name: _array(value) for name, value in circuit.values().items()} | {
        model.input: circuit.input_offset
    }
    (leak, gain), rest = (evaluate(slope, values) for slope in slopes), oscillator.rate(OFF, 0.0, values)
    levels = {"v_threshold": oscillator.end(OFF, values), "v_reset": oscillator.end(ON, values)}
    if np.all(leak < 0):
        kind, own = (
            nir.LIF,
            {"tau": -1 / leak, "r": -gain * circuit.input_scale / leak, "v_leak": -rest / leak},
        )
    elif not np.any(leak) and not np.any(rest):
        kind, own = nir.IF, {"r": gain * circuit.input_scale}
    else:
        raise DevsimError("to_nir: NIR's IF has no bias, and its LIF must leak. Write 'input_offset: 0'.")
    lost[
        f"the time step ({layer.profile.integrator}, {format_quantity(circuit.dt, 's')}), nor the circuit's energy"
    ] = None
    if np.any(evaluate(model.inline(model.states[oscillator.state].start), values)):
        lost["the starting voltage"] = None
    if layer.profile.threshold_noise:
        lost["the threshold noise"] = None
    arrays = {name: np.broadcast_to(value, shape).astype(float) for name, value in (own | levels).items()}
    return kind(**arrays, metadata={"dt": circuit.dt})
