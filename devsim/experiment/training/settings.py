"""Read and check the settings of a training experiment."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from devsim.config.field import Field
from devsim.experiment.document import FORMAT, Document, long_form
from devsim.experiment.training.budget import read_bytes
from devsim.experiment.training.data_settings import Data, Tasks, read_data, read_tasks
from devsim.experiment.training.hardware import Hardware, read_hardware
from devsim.experiment.training.methods import Method, read_methods
from devsim.experiment.training.network_settings import Network, read_network
from devsim.experiment.training.own import Own
from devsim.learn.trainer import GRADIENTS


@dataclass(frozen=True)
class Training:
    epochs: int
    batch_size: int
    optimizer: str
    learning_rate: float
    schedule: str
    gradient: str
    window: int | None
    defect_aware: bool
    seen_classes: bool  # the softmax runs over the classes learned so far


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    hardware: Hardware
    data: Data
    tasks: Tasks
    network: Network
    training: Training
    methods: dict[str, Method]
    seeds: tuple[int, ...]
    memory_budget: int | None  # bytes
    check: int  # test samples to solve accurately
    tensorboard: bool
    document: Field  # for placing errors that only show later
    controls: bool = False
    control: str | None = None  # the one that this experiment is
    has_neurons: bool = True  # the user's own network need not
    own: Own = field(default_factory=Own)

    def settings(self) -> dict[str, Any]:
        """Return every setting, defaults included, as an experiment file would state it."""
        sections = {key: asdict(getattr(self, key)) for key in ("data", "tasks", "network", "training")}
        return {
            "format": FORMAT,
            "title": self.title,
            **sections,
            "synapses": self.hardware.settings(),
            "methods": {name: method.settings() for name, method in self.methods.items()},
            "check": self.check,
            "controls": self.controls,
            "own": self.own.settings(),
            "seeds": self.seeds,
            "memory_budget": self.memory_budget and f"{self.memory_budget / 1e6:f} MB",
        }


def read_experiment(source: Document) -> Experiment:
    document, hardware = source.settings, read_hardware(source)
    get = document.get
    seeds = tuple(item.integer(least=0) for item in get("seeds", [0]).items())
    if not seeds or len(set(seeds)) < len(seeds):
        raise get("seeds").wrong("a list of different whole numbers, such as [0, 1, 2]")
    budget = get("memory_budget")
    if budget.value is not None and long_form(get("network")).get("chunk").value is not None:
        raise budget.error("it picks the chunk, which network.chunk also sets. Keep one.")
    training = _training(get("training"))
    if hardware.update == "pulses" and not training.defect_aware:
        raise get("training").error(
            "pulses act on the real cells, so training sees their defects. Drop defect_aware."
        )
    own = source.own or Own()
    if own.ignores_profile and not training.defect_aware:
        raise get("training").error(
            "defect_aware: false needs an ideal twin of your network. Pass a function of the profile as network=."
        )
    own.check_reaches(document)
    return Experiment(
        name=source.name,
        title=source.title(source.name),
        hardware=hardware,
        data=read_data(long_form(get("data"))),
        tasks=read_tasks(long_form(get("tasks"))),
        network=read_network(long_form(get("network")), hardware),
        training=training,
        methods=read_methods(get("methods", ["none"])),
        seeds=seeds,
        memory_budget=None if budget.value is None else read_bytes(budget),
        check=get("check", 500).integer(least=0),
        tensorboard=get("tensorboard", False).flag(),
        document=document,
        controls=get("controls", False).flag(),
        own=own,
    )


def _training(section: Field) -> Training:
    section.mapping(tuple(Training.__annotations__))
    gradient = section.get("gradient", "full").choice(GRADIENTS)
    window = section.get("window", 8 if gradient == "truncated" else None)
    if (window.value is None) == (gradient == "truncated"):
        raise window.wrong("a number of steps, and only with 'gradient: truncated'")
    return Training(
        gradient=gradient,
        defect_aware=section.get("defect_aware", True).flag(),
        seen_classes=section.get("seen_classes", False).flag(),
        schedule=section.get("schedule", "constant").choice(("constant", "cosine")),
        window=None if window.value is None else window.integer(),
        epochs=section.get("epochs", 10).integer(),
        batch_size=section.get("batch_size", 64).integer(),
        optimizer=section.get("optimizer", "adam").choice(("adam", "sgd")),
        learning_rate=section.get("learning_rate", 5e-3).quantity("1", positive=True),
    )
