"""Scale the first weights of an experiment's network, so that every layer responds to the data."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from devsim.data.tasks import Task
from devsim.experiment.training.settings import Experiment
from devsim.nn.carry import Stream
from devsim.nn.context import using
from devsim.nn.initialize import initialize
from devsim.nn.standardize import Standardize
from devsim.nn.time import takes_sequences

_INITIAL_STEPS = 32  # enough to see a firing rate, whatever T is
_INITIAL_SAMPLES = 64


def initialize_network(experiment: Experiment, net: nn.Module, tasks: Sequence[Task]) -> None:
    """Scale the weights of a network from `build_network`, on the first samples."""
    settings = experiment.network
    # A sequence may be silent at first, so all of it counts, on fewer samples if it is long.
    steps = tasks[0].steps or min(settings.steps, _INITIAL_STEPS)
    x, _ = next(
        tasks[0].train.batches(min(max(_INITIAL_SAMPLES * _INITIAL_STEPS // steps, 4), _INITIAL_SAMPLES))
    )
    x, run = x.to(next(net.parameters()).device), functools.partial(first_steps, net, steps=steps)
    if settings.output is None:
        with experiment.document.get("network").blame():
            initialize(net, x, settings.initial_rate, run)
        return
    # There is no rate to aim at, so every layer gets inputs and gives outputs of about 1.
    with ExitStack() as hooks, torch.no_grad():
        for weights in input_weights(net):
            hooks.enter_context(weights.register_forward_hook(_scale_to_one))
        for module in net.modules():
            if isinstance(module, Standardize):
                hooks.enter_context(module.register_forward_pre_hook(lambda layer, x: layer.calibrate(*x)))
        run(x)


def input_weights(net: nn.Module) -> list[nn.Module]:
    """Return the weights in front of each layer of neurons."""
    named = net.named_modules()
    return [
        m for name, m in named if isinstance(m, nn.Linear | nn.Conv2d) and re.search(r"(linear|conv)\d", name)
    ]


def _scale_to_one(layer: Any, _: Any, output: Tensor) -> Tensor:
    size = output.square().mean().sqrt().item() or 1
    for tensor in (layer.weight, layer.bias):
        tensor.div_(size)
    return output / size


def first_steps(net: nn.Module, x: Tensor, steps: int, *arguments: Any) -> Any:
    """Run only the first `steps` steps, in one piece. `arguments` go to the network after `x`."""
    with using(unchunked=True), Stream(net, window=steps).opened():
        return net(x[:, :steps] if takes_sequences(net) else x, *arguments)
