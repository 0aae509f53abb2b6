"""The public interface as data. `python -m tests.compatibility.interface` pins what has been added to it."""

import inspect
import json
import sys
from pathlib import Path

import typer.main

import devsim
from devsim.analysis.simulate import Simulation
from devsim.cli.app import app
from devsim.display.explorer.widget import Explorer
from devsim.experiment.api import Run
from devsim.experiment.document import EXPERIMENTS, KEYS
from devsim.experiment.training import settings
from devsim.files import shipped
from devsim.fitting.result import Fit
from devsim.fitting.wafer.result import WaferFit
from devsim.physics.model_file import MODELS, SETTINGS
from devsim.physics.profile import PROFILES

PINNED = Path(__file__).with_name("interface.json")
MEMBERS = {
    "Profile": "plot replace save to_dict name parameters spread dt integrator substeps input_scale input_offset "
    "source",
    "Neurons": "forward run step describe physical_values profile",
    "MultiHead": "forward",
    "Trainer": "fit evaluate predict",
    "Hook": "before_task penalty before_step after_step after_epoch after_task",
    "EWC": "consolidate penalty",
    "STDP": "update change reset",
    "Monitor": "to_frame diagnosis",
    "SynapseLinear": "conductances effective_weight write profile",
    "SynapseConv2d": "conductances effective_weight write profile",
    "data.Samples": "batches take",
    "Simulation": "plot to_frame spike_times frequency regime amplitude energy_per_spike warnings",
    "Fit": "plot to_frame error ranking values intervals verdict undetermined warnings profile",
    "WaferFit": "plot to_frame curves error verdict spread undetermined warnings profile",
    "Run": "plot folder",
    "Explorer": "profile sliders move reset fit error message figure",
}
# These are returned, and never built by users.
RESULTS = {each.__name__: each for each in (Simulation, Fit, WaferFit, Run, Explorer)}


def arguments(function):
    """Such as ["0 profile", "1 shape=None", "* seed=None"]: each with its position, or * if it has none."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    found = []
    for position, each in enumerate(parameters):
        plain = isinstance(each.default, str | int | float | None)
        default = "" if each.default is each.empty else f"={each.default!r}" if plain else "=..."
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            default = "=any"
        found.append(f"{'*' if each.kind >= each.KEYWORD_ONLY else position} {each.name}{default}")
    return found


def python_names():
    public = {}
    for name in devsim.__all__:
        value = getattr(devsim, name)
        inner = value.__all__ if inspect.ismodule(value) else ()
        public |= {f"{name}.{each}": getattr(value, each) for each in inner} or {name: value}
    found = {name: [] if name == "Profile" else arguments(value) for name, value in public.items()}
    for name, members in MEMBERS.items():
        owner = (public | RESULTS)[name]
        for member in {*members.split()} & {*dir(owner), *getattr(owner, "__annotations__", ())}:
            found[f"{name}.{member}"] = arguments(getattr(owner, member, None))
    return found


def commands():
    def spelled(position, parameter):
        name = parameter.opts[0] if parameter.opts[0].startswith("--") else f"{position} argument"
        return name if parameter.required else f"{name}={parameter.default!r}"

    return {
        f"devsim {name}": [spelled(*each) for each in enumerate(command.params)]
        for name, command in typer.main.get_command(app).commands.items()
    }


def words():
    """File keys and built-in names, none of which is ever required."""
    sections = (settings.Data, settings.Tasks, settings.Network, settings.Training)
    found = {f"keys of {kind}": keys for kind, keys in KEYS.items()} | {"keys of a profile": SETTINGS}
    found |= {f"keys of {section.__name__.lower()}": section.__annotations__ for section in sections}
    found |= {f"built-in {folder}": shipped(folder) for folder in (PROFILES, MODELS, EXPERIMENTS)}
    return {name: [f"{word}=" for word in each] for name, each in found.items()}


def current():
    """An entry spells its own position, so their order means nothing: those already pinned keep theirs."""
    pinned = json.loads(PINNED.read_text("utf-8"))
    return {
        name: list(dict.fromkeys([*(each for each in pinned.get(name, ()) if each in now), *now]))
        for name, now in (python_names() | commands() | words()).items()
    }


def breaks(pinned, now):
    """Return what would stop a program that was written against `pinned`."""
    found = [f"{name} is gone" for name in pinned if name not in now]
    for name in pinned.keys() & now.keys():
        old, new = pinned[name], now[name]
        found += [f"{name}: {each!r} is gone or changed" for each in old if each not in new]
        found += [
            f"{name}: {each!r} is new and required" for each in new if each not in old and "=" not in each
        ]
    return found


if __name__ == "__main__":
    if broken := breaks(json.loads(PINNED.read_text("utf-8")), current()):
        sys.exit("\n".join(broken))
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in sorted(current().items()))
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
