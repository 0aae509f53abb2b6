"""Turn an ordinary network into a spiking one, with time folded into its batch."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from devsim.errors import DevsimError, check_count, quote, warn_once
from devsim.nn.activations import ACTIVATIONS, acts_in_place, is_activation
from devsim.nn.chunked import mean_of, summed_over_time
from devsim.nn.context import TimeLayer, context, using
from devsim.nn.folded import FoldedNeurons, counting_uses
from devsim.nn.recompute import ChunkedRun
from devsim.nn.rerun import Rerun, weight_places
from devsim.nn.spike_layers import SpikeLinear
from devsim.nn.time import TimeSource
from devsim.physics.profile import ProfileLike, load_profile
from devsim.private_api.torch import tree_flatten, tree_leaves, tree_map, tree_unflatten

_INNER = "model."


class _FunctionSpotter(TorchFunctionMode):
    """Notes the activations that a network calls as functions."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names, self.seen = names, set[str]()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name.replace("_", "") in self.names and context.folded_steps:
            self.seen.add(name)
        return func(*args, **(kwargs or {}))


class Converted(TimeSource):
    """Takes and returns what `model` does. Its state dict has the original's keys."""

    def __init__(
        self, model: nn.Module, steps: int, chunk: int | None, replaced: dict[str, nn.Module]
    ) -> None:
        super().__init__()
        self.model, self.steps, self.chunk = model, steps, chunk
        self._dropped = [f"{name}.{key}" for name, module in replaced.items() for key in module.state_dict()]
        self._unspotted = [kind.__name__.lower() for kind in ACTIVATIONS]
        self._tried: dict[tuple[int, ...], list[bool]] = {}
        self.training = model.training
        self.register_state_dict_post_hook(_drop_prefix)
        self.register_load_state_dict_pre_hook(_add_prefix)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_") or name == "model":
                raise
            return getattr(self.model, name)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        leaves, nest = tree_flatten((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        if not tensors or tensors[0].ndim == 0:
            raise DevsimError("convert: the network got no batch. Pass a tensor [B, ...].")
        batch, steps = tensors[0].shape[0], 1 if self.single_step() else self.begin_time()
        others = [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]

        def folded(inputs: Sequence[Tensor], count: int) -> Any:
            repeats = iter([_fold(x, batch, count) for x in inputs])
            args, kwargs = tree_unflatten(
                [next(repeats) if leaf is Tensor else leaf for leaf in others], nest
            )
            with using(folded_steps=count), counting_uses():
                return self.model(*args, **kwargs)

        def call(inputs: Sequence[Tensor], count: int) -> Any:
            output = folded(inputs, count)
            other_count = 3 if count == 2 else 2
            batched = iter(self._batched(output, batch * count, lambda: folded(inputs, other_count)))
            return _map_tensors(lambda y: _unfolded_sum(y, next(batched), count), output)

        compiling = torch.compiler.is_compiling()
        with (
            _FunctionSpotter(self._unspotted)
            if self._unspotted and not compiling
            else nullcontext() as spotter
        ):
            if self.chunk is None:
                total = call(tensors, steps)
            else:
                stream = self.stream()
                run = ChunkedRun(self, call, steps, self.chunk, held=True, summed=True)
                total = run(tensors, stream.slot(self).inner if stream else {})
        if spotter is not None:
            self._unspotted.clear()  # one look is enough, and it slows every operation
            if spotter.seen:
                warn_once(
                    f"convert: {type(self.model).__name__} calls {', '.join(sorted(spotter.seen))} as a function, "
                    "which could not be replaced and does not spike. Write it as a module, such as nn.ReLU()."
                )
        return _map_tensors(lambda y: mean_of(y, steps, tensors[0]), total)

    def _batched(self, output: Any, rows: int, with_other_steps: Callable[[], Any]) -> list[bool]:
        """Return which of the output's tensors have the batch, of `rows` rows, on their first axis."""
        tensors = _tensors(output)
        constants = [*self.model.parameters(), *self.model.buffers()]
        sizes = [
            y.shape[0] if y.ndim and not any(y is constant for constant in constants) else -1 for y in tensors
        ]
        if not any(size > rows > 0 and size % rows == 0 for size in sizes):
            return [size == rows for size in sizes]
        # A multiple is either a flattened batch or, like anchor boxes, a coincidence. Only a trial tells.
        key = (rows, self.training, *sizes)
        if key not in self._tried:
            rerun = Rerun(self, tensors[0].device, 1)
            rerun.record(0)
            with rerun.again(0, list(weight_places(self))), torch.no_grad():
                others = _tensors(with_other_steps())
            self._tried[key] = [a.shape[:1] != b.shape[:1] for a, b in zip(tensors, others, strict=True)]
        return self._tried[key]


def _tensors(output: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(output) if isinstance(leaf, Tensor)]


def _map_tensors(function: Any, output: Any) -> Any:
    def leaf(value: Any) -> Any:
        if not isinstance(value, Tensor | int | float | str | None):
            raise DevsimError(
                f"convert: the network returned a {type(value).__name__}, which cannot be averaged over time. "
                "Return tensors, or tuples, lists and dicts of them."
            )
        return function(value) if isinstance(value, Tensor) else value

    return tree_map(leaf, output)


def _fold(x: Tensor, batch: int, steps: int) -> Tensor:
    return torch.cat([x] * steps) if x.ndim and x.shape[0] == batch else x


def _unfolded_sum(y: Tensor, batched: bool, steps: int) -> Tensor:
    """Sum over time. An output without a batch axis counts for every step; of whole numbers, the last is kept."""
    over_time = y.unflatten(0, (steps, y.shape[0] // steps)) if batched else y.expand(steps, *y.shape)
    return summed_over_time(over_time) if y.is_floating_point() else over_time[-1]


def _drop_prefix(_: Converted, state: dict[str, Any], prefix: str, __: Any) -> None:
    for key in [key for key in state if key.startswith(prefix + _INNER)]:
        state[prefix + key.removeprefix(prefix + _INNER)] = state.pop(key)


def _add_prefix(module: Converted, state: dict[str, Any], prefix: str, *_: Any) -> None:
    ours = {key.removeprefix(prefix): state.pop(key) for key in list(state) if key.startswith(prefix)}
    for name, layer in module.model.named_modules(remove_duplicate=False):
        if isinstance(layer, FoldedNeurons):  # the original's state dict knows nothing of them
            ours = layer.state_dict(prefix=f"{name}.") | ours
    state.update({prefix + _INNER + key: value for key, value in ours.items() if key not in module._dropped})


def convert(
    model: nn.Module,
    profile: ProfileLike,
    steps: int = 8,
    *,
    chunk: int | None = None,
    activations: Sequence[type[nn.Module]] = ACTIVATIONS,
    **options: Any,
) -> nn.Module:
    """Return a spiking copy of an ordinary network, with device neurons in place of its activation modules.

    The copy takes the same input, holds it for `steps` steps, and returns each output's mean over them. It loads
    the original's state dict, and each `nn.Linear` becomes a `SpikeLinear`. The weights are not rescaled, so call
    `devsim.initialize` and then train.

    An activation that is called as a function cannot be replaced, and the first forward pass warns of it. If
    nothing is replaced, that is an error. A module that is used twice, as in a ResNet, gets its own state and
    spread in each use, and shares what is learned.

    Inside, time is merged with the batch, so concatenation, slicing, pooling and residual sums run unchanged. The
    batch must stay on axis 0, and be neither sliced nor concatenated there. The outputs may be tensors, or
    tuples, lists and dicts of them. An output is taken to hold the batch if its first axis is T × B long, or is a
    multiple of that which changes with T; finding that out costs one trial pass.

    Args:
        model: The network, with no devsim layers yet. It is left unchanged.
        profile: The device, as for `Neurons`.
        steps: T, the number of time steps.
        chunk: If given, train in the memory of that many steps, as `Chunked` does.
        activations: The classes to replace. The default is the ReLU family, GELU, SiLU, Mish, Hardswish,
            Hardtanh, Softplus and Tanh, shared and in-place ones included, and any class of your own that computes
            one of them or another rectifier on a trial input. Sigmoid and softmax stay, as gates and probabilities.
        **options: Further arguments of `Neurons`.
    """
    if not isinstance(model, nn.Module) or any(isinstance(module, TimeLayer) for module in model.modules()):
        raise DevsimError(f"convert: got {quote(model)}. Pass a torch module that has no devsim layers yet.")
    steps, profile = check_count("convert(steps)", steps), load_profile(profile)
    chunk = None if chunk is None else check_count("convert(chunk)", chunk)
    model = copy.deepcopy(model)
    device = next(model.parameters(), torch.empty(0)).device
    replaced: dict[str, Any] = {
        n: m for n, m in model.named_modules(remove_duplicate=False) if n and is_activation(m, activations)
    }
    for name, activation in replaced.items():
        neurons = FoldedNeurons(profile, **options).to(device).train(activation.training)
        neurons.inplace = acts_in_place(activation)
        model.set_submodule(name, neurons)
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = SpikeLinear  # in place, to keep its hooks and any weights that it shares
        if isinstance(module, nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0  # or its fused inference path would skip the neurons
    if not replaced:
        raise DevsimError(
            f"convert: {type(model).__name__} has no activation module, so nothing in it would spike. Write an "
            "activation that is called as a function as a module, such as nn.ReLU(), or name its class in activations=."
        )
    return Converted(model, steps, chunk, replaced)
