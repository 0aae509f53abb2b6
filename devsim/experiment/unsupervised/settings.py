"""Read and check the settings of an unsupervised experiment."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from devsim.config.field import Field
from devsim.experiment.document import FORMAT, Document, long_form
from devsim.experiment.training.data_settings import Data, read_data
from devsim.experiment.training.hardware import Hardware, read_hardware

_TRACE_STEPS = 10


@dataclass(frozen=True)
class Network:
    neurons: int
    steps: int
    initial_rate: float


@dataclass(frozen=True)
class Rule:
    tau_pre: float  # seconds
    tau_post: float
    potentiation: float  # as a share of the weights' root mean square
    depression: float


@dataclass(frozen=True)
class Training:
    epochs: int
    batch_size: int
    winners: float  # for each sample, on average
    homeostasis: float  # the bias that a win costs, as a share of the mean summed input


@dataclass(frozen=True)
class Experiment:
    title: str
    hardware: Hardware
    data: Data
    network: Network
    stdp: Rule
    training: Training
    seeds: tuple[int, ...]
    check: int  # test samples to solve accurately
    document: Field  # for placing errors that only show later

    def settings(self) -> dict[str, Any]:
        """Return every setting, defaults included, as an experiment file would state it."""
        sections = {key: asdict(getattr(self, key)) for key in ("data", "network", "stdp", "training")}
        rest = {"synapses": self.hardware.settings(), "seeds": self.seeds, "check": self.check}
        return {"format": FORMAT, "title": self.title, **sections, **rest}


def read_experiment(source: Document) -> Experiment:
    get = source.settings.get
    network, hardware = _network(get("network")), read_hardware(source)
    seeds = tuple(item.integer(least=0) for item in get("seeds", [0]).items())
    if not seeds or len(set(seeds)) < len(seeds):
        raise get("seeds").wrong("a list of different whole numbers, such as [0, 1, 2]")
    assert hardware.neurons.dt
    return Experiment(
        title=source.title(source.name),
        hardware=hardware,
        data=read_data(long_form(get("data"))),
        network=network,
        stdp=_rule(get("stdp"), hardware.neurons.dt),
        training=_training(get("training"), network),
        seeds=seeds,
        check=get("check", 100).integer(least=0),
        document=source.settings,
    )


def _network(section: Field) -> Network:
    section.mapping(tuple(Network.__annotations__))
    rate = section.get("initial_rate", 0.03)
    if not 0 < rate.quantity("1") < 1:
        raise rate.wrong("spikes per step, between 0 and 1")
    return Network(
        section.get("neurons", 100).integer(least=2, most=10_000),
        section.get("steps", 128).integer(most=10_000),
        rate.quantity("1"),
    )


def _rule(section: Field, dt: float) -> Rule:
    section.mapping(tuple(Rule.__annotations__))
    return Rule(
        tau_pre=section.get("tau_pre", _TRACE_STEPS * dt).quantity("s", positive=True),
        tau_post=section.get("tau_post", _TRACE_STEPS * dt).quantity("s", positive=True),
        potentiation=_share(section.get("potentiation", 0.001)),
        depression=_share(section.get("depression", 0.0005)),
    )


def _training(section: Field, network: Network) -> Training:
    section.mapping(tuple(Training.__annotations__))
    winners = section.get("winners", min(2.5, network.neurons / 2))
    if winners.quantity("1", positive=True) >= network.neurons:
        raise winners.wrong(f"fewer than the {network.neurons} neurons")
    return Training(
        epochs=section.get("epochs", 12).integer(),
        batch_size=section.get("batch_size", 16).integer(),
        winners=winners.quantity("1"),
        homeostasis=_share(section.get("homeostasis", 0.01)),
    )


def _share(place: Field) -> float:
    if not 0 <= (share := place.quantity("1")) <= 1:
        raise place.wrong("a share from 0 to 1, such as '0.2 %'")
    return share
