"""Read the `network` section of a training experiment."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from devsim.compiler.step import RESET_GRADIENTS
from devsim.config.field import Field
from devsim.engine.backends import BACKENDS
from devsim.experiment.document import long_form
from devsim.experiment.training.hardware import Hardware
from devsim.nn import encode, surrogate
from devsim.nn.chunked import READOUTS
from devsim.physics.model import SPIKE

_HIDDEN = {"convolutional": [128], "reservoir": [256]}


@dataclass(frozen=True)
class Network:
    kind: str
    channels: tuple[int, ...]
    hidden: tuple[int, ...]
    steps: int
    encoder: str
    surrogate: dict[str, Any]
    reset_grad: str
    learn: tuple[str, ...]
    initial_rate: float
    backend: str
    chunk: int | None
    output: str | None = None  # what the neurons pass on; None for spikes
    readout: str | None = None  # None for "rate"
    readout_tau: float | None = None  # seconds


def read_network(section: Field, hardware: Hardware) -> Network:
    section.mapping(tuple(Network.__annotations__))
    get = section.get
    kind = get("kind", "dense").choice(("dense", "convolutional", "recurrent", "reservoir"))
    convolutional = kind == "convolutional"
    channels = tuple(item.integer(most=4096) for item in get("channels", [16, 32] * convolutional).items())
    if bool(channels) != convolutional:
        raise get("channels").wrong("a list such as [16, 32], and only with 'kind: convolutional'")
    hidden = tuple(
        item.integer(most=100_000) for item in get("hidden", _HIDDEN.get(kind, [256, 256])).items()
    )
    if not hidden:
        raise get("hidden").wrong("the size of each layer of neurons, such as [256, 256]")
    rate = get("initial_rate", 0.1).quantity("1")
    if not 0 < rate < 1:
        raise get("initial_rate").wrong("spikes per step, between 0 and 1")
    model, output = hardware.neurons.model, get("output")
    analogue = output.value is not None and output.choice([*model.readable, SPIKE]) != SPIKE
    if analogue and kind == "recurrent":
        raise output.error("a recurrent layer feeds back spikes. Leave it out, or write another kind.")
    readout, tau = get("readout", "rate"), get("readout_tau")
    readout_name = "rate" if readout.value is None else readout.choice(READOUTS)
    if (tau.value is None) == (readout_name == "leaky"):
        raise tau.wrong("a time constant such as '10 us', with 'readout: leaky' and only with it")
    return Network(
        kind=kind,
        channels=channels,
        hidden=hidden,
        steps=get("steps", 16).integer(most=1_000_000),
        encoder=get("encoder", "direct").choice(encode.BY_NAME),
        surrogate=_surrogate(long_form(get("surrogate")), hardware),
        reset_grad=get("reset_grad", "surrogate").choice(RESET_GRADIENTS),
        learn=tuple(item.choice(hardware.neurons.parameters) for item in get("learn").items()),
        initial_rate=rate,
        backend=get("backend", "auto").choice(BACKENDS),
        chunk=None if get("chunk").value is None else get("chunk").integer(),
        output=output.text() if analogue else None,
        readout=None if readout_name == "rate" else readout_name,
        readout_tau=None if tau.value is None else tau.quantity("s", positive=True),
    )


def _surrogate(section: Field, hardware: Hardware) -> dict[str, Any]:
    entries = section.mapping(("name", "alpha", "scale", "step", "slope"))
    chosen: dict[str, Any] = {key: entries[key].text() for key in ("step", "slope") if key in entries}
    if chosen and "name" in entries:
        raise entries["name"].error("a surrogate has a name or a formula. Keep one.")
    chosen = chosen or {"name": section.get("name", "sigmoid").choice(surrogate.BY_NAME)}
    chosen["alpha"] = section.get("alpha", 2).quantity("1", positive=True)
    if "scale" in entries:
        if SPIKE not in hardware.neurons.model.events:
            raise entries["scale"].error("the device never fires, so it has no surrogate. Leave it out.")
        chosen["scale"] = entries["scale"].quantity(hardware.neurons.model.spike_unit, positive=True)
    elif scale := hardware.surrogate_scale():
        chosen["scale"] = scale
    with section.blame():
        surrogate.from_dict(chosen)
    return chosen
