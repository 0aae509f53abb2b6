"""Read and check the settings of a training experiment."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from devsim.compiler.step import RESET_GRADIENTS
from devsim.config.field import Field
from devsim.data import datasets as data
from devsim.data.tasks import SETTINGS
from devsim.engine.backends import BACKENDS
from devsim.experiment.document import FORMAT, Document, long_form
from devsim.experiment.training.budget import read_bytes
from devsim.experiment.training.hardware import Hardware, read_hardware
from devsim.experiment.training.methods import Method, read_methods
from devsim.learn.trainer import GRADIENTS
from devsim.nn import encode, surrogate


@dataclass(frozen=True)
class Data:
    name: str
    folder: str | None
    limit: int | None  # training samples per task


@dataclass(frozen=True)
class Tasks:
    kind: str
    count: int
    setting: str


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
    return Experiment(
        name=source.name,
        title=source.title(source.name),
        hardware=hardware,
        data=_data(long_form(get("data"))),
        tasks=_tasks(long_form(get("tasks"))),
        network=_network(long_form(get("network")), hardware),
        training=training,
        methods=read_methods(get("methods", ["none"])),
        seeds=seeds,
        memory_budget=None if budget.value is None else read_bytes(budget),
        check=get("check", 500).integer(least=0),
        tensorboard=get("tensorboard", False).flag(),
        document=document,
    )


def _data(section: Field) -> Data:
    section.mapping(("name", "folder", "limit"))
    name, folder, limit = section.get("name", "digits"), section.get("folder"), section.get("limit")
    return Data(
        name.text() if name.text() in data.NAMES else _located(name),
        None if folder.value is None else _located(folder),
        None if limit.value is None else limit.integer(),
    )


def _located(place: Field) -> str:
    """Return the absolute path or, for the error to come, the text as written."""
    return str(place.path().absolute()) if place.path().exists() else place.text()


def _tasks(section: Field) -> Tasks:
    section.mapping(("kind", "count", "setting"))
    kind = section.get("kind", "permuted").choice(("permuted", "split"))
    setting = section.get("setting", "task" if kind == "split" else "domain").choice(SETTINGS)
    return Tasks(kind, section.get("count", 5 if section.value else 1).integer(most=100), setting)


def _network(section: Field, hardware: Hardware) -> Network:
    section.mapping(tuple(Network.__annotations__))
    get = section.get
    kind = get("kind", "dense").choice(("dense", "convolutional", "recurrent"))
    convolutional = kind == "convolutional"
    channels = tuple(item.integer(most=4096) for item in get("channels", [16, 32] * convolutional).items())
    if bool(channels) != convolutional:
        raise get("channels").wrong("a list such as [16, 32], and only with 'kind: convolutional'")
    hidden = tuple(
        item.integer(most=100_000) for item in get("hidden", [128] if convolutional else [256, 256]).items()
    )
    if not hidden:
        raise get("hidden").wrong("the size of each layer of neurons, such as [256, 256]")
    rate = get("initial_rate", 0.1).quantity("1")
    if not 0 < rate < 1:
        raise get("initial_rate").wrong("spikes per step, between 0 and 1")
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
    )


def _surrogate(section: Field, hardware: Hardware) -> dict[str, Any]:
    entries = section.mapping(("name", "alpha", "scale", "step", "slope"))
    chosen: dict[str, Any] = {key: entries[key].text() for key in ("step", "slope") if key in entries}
    if chosen and "name" in entries:
        raise entries["name"].error("a surrogate has a name or a formula. Keep one.")
    chosen = chosen or {"name": section.get("name", "sigmoid").choice(surrogate.BY_NAME)}
    chosen["alpha"] = section.get("alpha", 2).quantity("1", positive=True)
    if "scale" in entries:
        chosen["scale"] = entries["scale"].quantity(hardware.neurons.model.spike_unit, positive=True)
    elif scale := hardware.surrogate_scale():
        chosen["scale"] = scale
    with section.blame():
        surrogate.from_dict(chosen)
    return chosen


def _training(section: Field) -> Training:
    section.mapping(tuple(Training.__annotations__))
    gradient = section.get("gradient", "full").choice(GRADIENTS)
    window = section.get("window", 8 if gradient == "truncated" else None)
    if (window.value is None) == (gradient == "truncated"):
        raise window.wrong("a number of steps, and only with 'gradient: truncated'")
    return Training(
        gradient=gradient,
        defect_aware=section.get("defect_aware", True).flag(),
        schedule=section.get("schedule", "constant").choice(("constant", "cosine")),
        window=None if window.value is None else window.integer(),
        epochs=section.get("epochs", 10).integer(),
        batch_size=section.get("batch_size", 64).integer(),
        optimizer=section.get("optimizer", "adam").choice(("adam", "sgd")),
        learning_rate=section.get("learning_rate", 5e-3).quantity("1", positive=True),
    )
