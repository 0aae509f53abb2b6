"""Export a network to the Neuromorphic Intermediate Representation."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from devsim.config.field import Field
from devsim.errors import DevsimError, warn_once
from devsim.export.checkpoint import load_network, read_tensors
from devsim.export.nir_neurons import Lost, Shape, neuron_node
from devsim.files import replacing
from devsim.nn.chunked import Chunked
from devsim.nn.convert import Converted
from devsim.nn.encode import SpikeEncoder
from devsim.nn.multi_head import MultiHead
from devsim.nn.neurons import Neurons
from devsim.nn.recurrent import Recurrent
from devsim.nn.standardize import Standardize
from devsim.nn.synapses import Synapses
from devsim.nn.time import Rate, TimeFirst, TimeSource, takes_sequences

_LAYERS = "Use sequences of Linear, Conv2d, AvgPool2d, Flatten, Neurons and Recurrent."
_READOUTS = {
    "rate": "the mean over time, so average its output",
    "last": "that only the last step is read",
    "leaky": "the leaky read-out, so filter its output",
}


def to_nir(
    net: nn.Module,
    input_shape: Sequence[int] | None = None,
    head: int | None = None,
    dt: float | str | None = None,
) -> Any:
    """Return a network as a `nir.NIRGraph`, which other spiking simulators and chips can import.

    It needs the `nir` extra. The network must be a sequence of linear, convolutional, average-pooling and
    recurrent layers, with neurons whose equations are linear. A warning, and the graph's `metadata["lost"]`, list
    what NIR cannot hold.

    Oblong kernels and groups are filled with zeros to square, ungrouped ones, and a pooling's own divisor becomes
    a `Scale`. A kernel with one odd and one even side, and partial pooling windows, are refused where they would
    change the output.

    Args:
        net: The network.
        input_shape: The shape of one sample at one step. It is needed unless the first layer is linear.
        head: Which output of a `MultiHead` to export, counted from 0.
        dt: The other simulator's time step, in seconds or as text such as `"0.1 ms"`. The graph is rescaled so
            that one forward Euler step of that length equals one step here. Without it, the graph has the device's
            own seconds and volts.
    """
    try:
        import nir
    except ImportError:
        raise DevsimError("NIR is not installed. Install devsim's 'nir' extra.") from None
    step = None if dt is None else Field.of(dt, "to_nir", "dt").quantity("s", positive=True)
    lost: Lost = {}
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
        feedback = [nir.Linear(_weight(layer.feedback, lost))] if isinstance(layer, Recurrent) else []
        if isinstance(layer, Neurons | Recurrent):
            feeders = [nodes[last], *feedback] if isinstance(nodes[last], nir.Affine | nir.Conv2d) else []
            neurons = layer.neurons if isinstance(layer, Recurrent) else layer
            added = [neuron_node(nir, neurons, shape, feeders, step, lost)]
        else:
            added, shape = _stateless_nodes(nir, layer, shape, lost)
        for node in added:
            name = f"{type(node).__name__.lower()}{len(nodes)}"
            nodes[name], edges, last = node, [*edges, (last, name)], name
        for node in feedback:
            nodes[f"{last}_feedback"] = node
            edges += [(last, f"{last}_feedback"), (f"{last}_feedback", last)]
            lost["the delay of one step in the feedback"] = None
    nodes["output"] = nir.Output(np.array(shape))
    if lost:
        warn_once(f"NIR does not hold {'; '.join(lost)}.")
    metadata = {"lost": "; ".join(lost)} | ({"dt": step} if step else {})
    return nir.NIRGraph(nodes, [*edges, (last, "output")], metadata=metadata)


def write_nir(checkpoint: Path, out: Path, head: int | None, dt: float | None = None) -> str:
    """Export a stored network, and return what is lost."""
    net, shape = load_network(checkpoint), read_tensors(checkpoint)[1].get("input_shape")
    graph = to_nir(net, shape[1:] if shape and takes_sequences(net) else shape, head, dt)
    with replacing(out) as scratch:
        importlib.import_module("nir").write(scratch, graph)
    return graph.metadata["lost"]


def _in_order(module: nn.Module, head: int | None, lost: Lost) -> Iterator[nn.Module]:
    if not module.forward.__module__.startswith(("torch.nn.", "devsim.")) or isinstance(module, Converted):
        raise DevsimError(f"to_nir: got a {type(module).__name__}, which has a forward of its own. {_LAYERS}")
    if isinstance(module, Neurons | Recurrent) and lost.keys() & _READOUTS.values():
        raise DevsimError(
            "to_nir: got neurons after a mean or read-out over time. Export the two parts singly."
        )
    if isinstance(module, SpikeEncoder):
        lost[f"the {type(module).__name__} encoder, so feed it spikes"] = None
    elif isinstance(module, TimeSource) and module.steps:
        lost[f"that the input is held for {module.steps} steps"] = None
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
    elif not isinstance(module, TimeSource | TimeFirst | Rate | nn.Dropout | nn.Identity):
        yield module
    if readout := module.readout if isinstance(module, Chunked) else isinstance(module, Rate) and "rate":
        lost[_READOUTS[readout]] = None


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy().copy()


def _weight(layer: Any, lost: Lost) -> np.ndarray:
    if isinstance(layer, Synapses):
        lost["the cells and their read noise; the weights are those that they hold now"] = None
    return _array(layer.effective_weight() if isinstance(layer, Synapses) else layer.weight)


def _stateless_nodes(nir: Any, layer: Any, shape: Shape, lost: Lost) -> tuple[list[Any], Shape]:
    """Return the layer's nodes, and the shape of their output."""
    if isinstance(layer, nn.Flatten):
        # The axes before a sample's are the batch, or time and the batch.
        if layer.end_dim != -1 or layer.start_dim not in (1, 2, -len(shape)):
            raise DevsimError(f"to_nir: got {layer}. Flatten all of a sample's axes.")
        nodes = [nir.Flatten({"input": np.array(shape)}, start_dim=0)] if len(shape) > 1 else []
        return nodes, (int(np.prod(shape)),)
    if isinstance(layer, Standardize) and len(shape) == 1:
        gain, offset = (np.broadcast_to(_array(each), shape) for each in (layer.gain, layer.offset))
        return [nir.Affine(np.diag(gain), -offset * gain)], shape
    if not isinstance(layer, nn.Linear | nn.Conv2d | nn.AvgPool2d):
        raise DevsimError(f"to_nir: got a {type(layer).__name__}. {_LAYERS}")
    if len(shape) != (1 if isinstance(layer, nn.Linear) else 3):
        raise _shape_error(layer, shape)
    try:
        if isinstance(layer, nn.AvgPool2d):
            return _pooling(nir, layer, shape)
        weight = _weight(layer, lost)
        bias = np.zeros(len(weight)) if layer.bias is None else _array(layer.bias)
        if isinstance(layer, nn.Conv2d):
            return _convolution(nir, layer, weight, bias, shape)
    except RuntimeError:
        raise _shape_error(layer, shape) from None
    if shape != (layer.in_features,):
        raise _shape_error(layer, shape)
    return [nir.Affine(weight, bias)], (len(weight),)


def _shape_error(layer: nn.Module, shape: Shape) -> DevsimError:
    return DevsimError(
        f"to_nir: a {type(layer).__name__} gets samples of shape {list(shape)}. Check input_shape, and put a Flatten "
        "between images and a Linear."
    )


def _pooling(nir: Any, layer: nn.AvgPool2d, shape: Shape) -> tuple[list[Any], Shape]:
    """NIR divides by the kernel's area, so any other divisor becomes a Scale."""
    geometry, ones = (layer.kernel_size, layer.stride, layer.padding), torch.ones(shape, dtype=torch.float64)
    ours, theirs = layer(ones), nn.functional.avg_pool2d(ones, *geometry)
    if ours.shape != theirs.shape:
        raise DevsimError("to_nir: NIR's pooling has no partial windows. Leave ceil_mode out of AvgPool2d.")
    nodes = [nir.AvgPool2d(*(np.broadcast_to(each, 2).copy() for each in geometry))]
    if not torch.equal(ours, theirs):
        nodes.append(nir.Scale(_array(ours / theirs)))
    return nodes, tuple(ours.shape)


def _convolution(
    nir: Any, layer: Any, weight: np.ndarray, bias: np.ndarray, shape: Shape
) -> tuple[list[Any], Shape]:
    """The nir package works out shapes for square kernels and one group, so the rest is filled with zeros."""
    if layer.padding_mode != "zeros":
        raise DevsimError(f"to_nir: got padding_mode={layer.padding_mode!r}. NIR pads with zeros alone.")
    geometry = layer.stride, layer.padding, layer.dilation, layer.groups
    made = nn.functional.conv2d(torch.zeros(shape), torch.zeros(weight.shape), None, *geometry).shape
    same_group = np.kron(np.eye(layer.groups), np.ones((len(weight) // layer.groups, weight.shape[1])))
    weight = np.tile(weight, (1, layer.groups, 1, 1)) * same_group[..., None, None]
    padding = (0, 0) if layer.padding == "valid" else layer.padding
    if padding != "same":
        missing = max(layer.kernel_size) - np.array(layer.kernel_size)
        weight = np.pad(weight, [(0, 0), (0, 0), *((more // 2, more - more // 2) for more in missing)])
        padding = tuple((padding + missing // 2 * layer.dilation).tolist())
    node = nir.Conv2d(shape[1:], weight, layer.stride, padding, layer.dilation, 1, bias)
    if tuple(node.output_type["output"]) != made:
        raise DevsimError(
            f"to_nir: NIR takes square kernels, and one of {layer.kernel_size} cannot be centred in a square. "
            "Make its sides both odd or both even."
        )
    return [node], tuple(made)
