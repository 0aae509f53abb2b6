"""Networks as safetensors files, with their profiles and layers."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from devsim.config.field import Field
from devsim.errors import DevsimError
from devsim.export.architecture import build, describe, profile_of
from devsim.files import check_new, replacing
from devsim.nn.neurons import Neurons
from devsim.physics.profile import load_profile

FORMAT = 1


def write_tensors(path: Path, tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> None:
    """Each entry of `about` is stored as JSON."""
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    metadata = {key: json.dumps(value) for key, value in {"format": FORMAT, **about}.items()}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(copies, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            names, about = (
                file.keys(),
                {key: json.loads(text) for key, text in (file.metadata() or {}).items()},
            )
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise DevsimError(
            f"{path}: cannot be read ({error}). Name a whole checkpoint that devsim wrote."
        ) from None
    Field.of({"format": about.get("format")}, str(path)).check_format(FORMAT)
    return tensors, about


def _output_key(module: nn.Module) -> dict[str, str]:
    """It is stored among the profile's keys, where a devsim that would take the layer for a spiking one refuses it."""
    return {"output": module.output} if isinstance(module, Neurons) and module.output else {}


def write_network(net: nn.Module, path: Path, **more: Any) -> None:
    profiles = {
        name: found.to_dict() | _output_key(module)
        for name, module in net.named_modules()
        if (found := profile_of(module))
    }
    write_tensors(path, net.state_dict(), {"profiles": profiles, "network": describe(net), **more})


def save_network(net: nn.Module, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Write a network to a safetensors file, which holds data and no code.

    The file has the weights, each neuron's and cell's own values and states, the profiles and, unless the network
    has modules of your own classes, a description of the layers.

    Args:
        net: The network.
        path: The file to write, such as `"chip.safetensors"`.
        overwrite: Whether to replace a file that exists. Otherwise that is an error.
    """
    if not overwrite:
        check_new(path, "Choose another name, or pass overwrite=True.")
    write_network(net, Path(path))


def load_network(path: str | os.PathLike[str], net: nn.Module | None = None) -> nn.Module:
    """Return a network from a file of `save_network`, or from a run's checkpoint.

    Args:
        path: The file.
        net: A network to load the values into, with the same profiles and outputs as the stored one. It is needed
            if that has modules of your own classes. Without it, a new one is built, on the CPU and in eval mode.
    """
    tensors, about = read_tensors(Path(path))
    with Field(None, str(path)).blame():
        try:
            outputs = {name: stored.pop("output", None) for name, stored in about["profiles"].items()}
            profiles = {name: load_profile(stored) for name, stored in about["profiles"].items()}
            if net is None:
                if about["network"] is None:
                    raise DevsimError(
                        "the network has modules that devsim cannot build. Build it, and pass it as net=."
                    )
                with torch.random.fork_rng(devices=[]):
                    net = build(about["network"], profiles).eval()
                net.to(
                    next((t.dtype for name, t in tensors.items() if name.endswith("weight")), torch.float32)
                )
            _check_fits(net, profiles, outputs, tensors)
            net.load_state_dict(tensors)
        except (KeyError, TypeError, AttributeError, RuntimeError) as error:
            raise DevsimError(
                f"it does not hold such a network ({error}). Check the file, and net=."
            ) from None
    return net


def _check_fits(
    net: nn.Module, profiles: dict[str, Any], outputs: dict[str, Any], tensors: dict[str, Tensor]
) -> None:
    """Refuse before anything in `net` is overwritten."""
    for name, module in net.named_modules():
        if (own := profile_of(module)) and name in profiles:
            if _output_key(module).get("output") != outputs[name]:
                raise DevsimError(
                    f"layer {name!r} was saved with output={outputs[name]!r}. Build it with that, or leave net= out."
                )
            ours, stored = (
                dict(p.to_dict(), **p.to_dict()["parameters"], parameters=None) for p in (own, profiles[name])
            )
            if keys := [
                k
                for k in {**ours, **stored}
                if k not in ("name", "source", "provenance") and ours.get(k) != stored.get(k)
            ]:
                raise DevsimError(
                    f"layer {name!r} was saved with another {keys[0]}. Build it with that profile, or leave net= out."
                )
    for name, weight in net.state_dict(keep_vars=True).items():
        if isinstance(weight, nn.Parameter) and (name not in tensors or tensors[name].shape != weight.shape):
            raise DevsimError(
                f"it holds no {name} of shape {list(weight.shape)}. Build the network as it was saved."
            )
