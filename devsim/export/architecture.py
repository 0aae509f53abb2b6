"""A network's layers as plain data, from which it can be built again without running anything stored."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from torch import nn

from devsim.errors import DevsimError, quote
from devsim.nn import encode, surrogate
from devsim.nn.chunked import Chunked
from devsim.nn.multi_head import MultiHead
from devsim.nn.neurons import Neurons
from devsim.nn.recurrent import Recurrent
from devsim.nn.spike_layers import SpikeConv2d, SpikeLinear
from devsim.nn.standardize import Standardize
from devsim.nn.synapses import SynapseConv2d, SynapseLinear, Synapses
from devsim.nn.time import PerStep, Rate, Repeat, TimeFirst
from devsim.physics.profile import Profile

_LINEAR = "in_features out_features bias"
_CONV = "in_channels out_channels kernel_size stride padding dilation groups bias padding_mode"
_NORM = "num_features eps momentum affine track_running_stats"
# Each class with the arguments that it keeps as attributes of the same name.
_ARGUMENTS: dict[Any, str] = {
    nn.Linear: _LINEAR, SpikeLinear: _LINEAR, SynapseLinear: f"{_LINEAR} update w_max",
    nn.Conv2d: _CONV, SpikeConv2d: _CONV, SynapseConv2d: f"{_CONV} update w_max", nn.Conv1d: _CONV,
    nn.BatchNorm1d: _NORM, nn.BatchNorm2d: _NORM, nn.Dropout: "p", nn.Flatten: "start_dim end_dim", nn.Identity: "",
    nn.MaxPool2d: "kernel_size stride padding dilation ceil_mode", nn.AdaptiveAvgPool2d: "output_size",
    nn.AvgPool2d: "kernel_size stride padding ceil_mode count_include_pad divisor_override",
    nn.Sequential: "", nn.ModuleList: "", PerStep: "", Chunked: "chunk readout", MultiHead: "", Recurrent: "",
    Rate: "", Repeat: "steps", encode.Direct: "steps", encode.Poisson: "steps", encode.Latency: "steps",
    TimeFirst: "", Standardize: "shape", Neurons: "shape",
}  # fmt: skip
_BY_NAME = {kind.__name__: kind for kind in _ARGUMENTS}
_CONTAINERS = (nn.Sequential, nn.ModuleList, MultiHead, Recurrent)


def profile_of(module: nn.Module) -> Profile | None:
    """Return a layer's profile with all that devsim chose for it, which a later version might choose otherwise."""
    if isinstance(module, Neurons):
        return module.profile.replace(
            input_scale=module.circuit.input_scale, input_offset=module.circuit.input_offset
        )
    return module.profile if isinstance(module, Synapses) else None


def describe(net: nn.Module) -> dict[str, Any] | None:
    """Return None for a network with a module of another class, or with shared modules or weights."""
    modules, weights = (
        list(named(remove_duplicate=False)) for named in (net.named_modules, net.named_parameters)
    )
    shared = len(modules) > len(list(net.modules())) or len(weights) > len(list(net.parameters()))
    try:
        return None if shared else _describe(net)
    except KeyError:
        return None


def _describe(module: Any) -> dict[str, Any]:
    arguments = {name: getattr(module, name) for name in _ARGUMENTS[type(module)].split()}
    if "bias" in arguments:
        arguments["bias"] = module.bias is not None
    if isinstance(module, Chunked):
        arguments |= {"repeat": module.steps} | ({"tau": module.tau} if module.tau else {})
    if isinstance(module, Neurons):
        circuit = module.circuit
        arguments |= {
            "learn": circuit.learned,
            "reset_grad": circuit.reset_grad,
            "surrogate": circuit.surrogate.to_dict(),
        }
        if module.output:
            arguments["output"] = module.output
        if module.shape is None and circuit.shape:
            arguments["parameters"] = {
                n: v.tolist()
                for n, v in circuit.starting_values().items()
                if v.ndim and n not in circuit.spread
            }
    children = (
        {name: _describe(child) for name, child in module.named_children()}
        if isinstance(module, _CONTAINERS)
        else {}
    )
    return {"class": type(module).__name__, "arguments": arguments, "children": children}


def build(architecture: dict[str, Any], profiles: dict[str, Profile], name: str = "") -> nn.Module:
    if (kind := _BY_NAME.get(architecture["class"])) is None:
        raise DevsimError(
            f"it holds a layer of the unknown class {quote(architecture['class'])}. Upgrade devsim."
        )
    children = OrderedDict(
        (key, build(child, profiles, f"{name}.{key}".lstrip(".")))
        for key, child in architecture["children"].items()
    )
    arguments: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in architecture["arguments"].items()
    }
    if name in profiles:
        arguments["profile"] = profiles[name]
    if kind is Neurons:
        arguments["surrogate"] = surrogate.from_dict(arguments["surrogate"])
    if kind is Recurrent:
        neurons: Any = children["neurons"]
        module: Any = Recurrent(neurons.profile, neurons.shape[0], output=neurons.output)
        module.feedback, module.neurons = children["feedback"], neurons
        return module
    if kind is MultiHead:
        return MultiHead(children["body"], children["heads"].children())
    if kind is nn.ModuleList:
        return nn.ModuleList(children.values())
    return kind(children, **arguments) if issubclass(kind, nn.Sequential) else kind(**arguments)
