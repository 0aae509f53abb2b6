"""The gallery's text, made from the files in device_profiles/. `python -m manual.gallery` writes it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from devsim.config.field import Field
from devsim.config.units import format_quantity
from devsim.files import shipped
from devsim.physics.expression import TRUE
from devsim.physics.model import Event, Model
from devsim.physics.model_file import MODELS, read_model
from devsim.physics.notation import as_text
from devsim.physics.profile import PROFILES, Profile, load_profile
from devsim.physics.synapse import is_synapse
from manual import DOCS

_NOTICE = "<!-- Written by `make pictures` from device_profiles/. Edit those files, not this one. -->"
KINDS = {
    "devices": "A device has two terminals, and is given by the current through it. Each is shown on a bare source "
    "of voltage or current, with its I-V curve on a linear and a logarithmic scale. A load `R_s` and a capacitor "
    "`C_m` on [its bench](../circuits.md) turn a volatile switch into an oscillator:\n\n"
    "![A switch with a load and a capacitor](../images/gallery/bench.png)",
    "neurons": "A neuron is a whole model from its input to its spikes, ready for [a network](../layers.md). Where its "
    "equation balances the currents into a capacitor, the schematic shows them: a diamond is a current that depends "
    "on a state, and an open switch is a reset.",
    "circuits": "A circuit is [a list of parts](../circuits.md). devsim derives its equations from the wiring and "
    "from the devices' own. Dashed lines carry heat.",
    "synapses": "A synapse is a cell whose conductance [holds a network's weight](../hardware.md). Its curve shows "
    "the conductance under pulses up and then down.",
}
_INDEX = """# Gallery

Here is every built-in profile, with its schematic, equations, values, source and curve. A profile is a model
(the equations) with one device's values. Its name works wherever a profile is asked for:

```python
import devsim

devsim.plot("vo2_switch")  # its curve
devsim.plot("vo2_switch", view="schematic")
```

Read each entry's source before you rely on it. *Illustrative* values were chosen, not measured, and *second-hand*
ones were not checked against the paper. To publish, [fit your own device](fitting.md)."""


def kind_of(profile: Profile) -> str:
    model = profile.model
    return (
        "circuits"
        if model.circuit
        else "devices"
        if model.device
        else "synapses"
        if is_synapse(model)
        else "neurons"
    )


def profiles() -> list[Profile]:
    return [load_profile(name) for name in shipped(PROFILES)]


def model_named(key: str) -> Model:
    """Return the model whose equations stand under a marker such as "profile vo2_rc" or "model rc_lif"."""
    kind, name = key.split()
    if kind == "model":
        return read_model(Field.of(name, "gallery"))
    model = load_profile(name).model
    return model.device or model


def pages() -> dict[str, str]:
    """Return each page's text, by its path in docs/."""
    everything = profiles()
    index, found = [_INDEX], {}
    for kind, introduction in KINDS.items():
        members = [profile for profile in everything if kind_of(profile) == kind]
        rows = [(f"[`{p.name}`](gallery/{kind}.md#{p.name})", _summary(p.model)) for p in members]
        index += [f"## {kind.capitalize()}", _table(("Profile", "What it is"), rows)]
        entries = [block for profile in members for block in _entry(profile)]
        found[f"gallery/{kind}.md"] = [f"# {kind.capitalize()}", introduction, *entries]
    used = {profile.model.name for profile in everything}
    if unused := [name for name in shipped(MODELS) if name not in used]:
        index += [
            "## Models without a profile",
            "Name one under `model:` in your own profile, and give it values.",
        ]
        index += [block for name in unused for block in _model_entry(name)]
    return {
        path: "\n\n".join([*blocks, _NOTICE]) + "\n"
        for path, blocks in ({"gallery.md": index} | found).items()
    }


def _entry(profile: Profile) -> list[str]:
    name, model = profile.name, profile.model.device or profile.model
    blocks = [
        f"## {name}",
        f"Model `{model.name}`. " * (model.name in shipped(MODELS)) + _plain(model.written.get("doc", "")),
        f"**Source.** {_plain(profile.source)}",
        f"![The schematic of {name}](../images/gallery/{name}_schematic.png)",
        f"![The curve of {name}](../images/gallery/{name}.png)",
    ]
    if model.circuit:
        devices = dict.fromkeys(part.device.name for part in model.circuit.parts.values() if part.device)
        links = [
            f"[`{each}`](devices.md#{each})" if each in shipped(PROFILES) else f"`{each}`" for each in devices
        ]
        blocks += [f"Its devices have the equations of {' and '.join(links)}."] * bool(links)
    else:
        blocks += _equations(f"profile {name}")
    rows = [(f"`{key}`", value, _plain(meaning)) for key, value, meaning in profile.rows()]
    return [*blocks, _table(("Parameter", "Value", "Meaning"), rows), _files(profile)]


def _model_entry(name: str) -> list[str]:
    model = model_named(f"model {name}")
    rows = [(f"`{key}`", each.unit, _plain(each.doc)) for key, each in model.parameters.items()]
    table = _table(("Parameter", "Unit", "Meaning"), rows)
    return [f"### {name}", _plain(model.written.get("doc", "")), *_equations(f"model {name}"), table]


def _files(profile: Profile) -> str:
    paths = [
        f"{PROFILES}/{profile.name}.yaml",
        *[f"{MODELS}/{profile.model.name}.yaml"] * (profile.model.name in shipped(MODELS)),
    ]
    return "Written in " + " and ".join(f"[{path}](../../{path})" for path in paths) + "."


def _equations(key: str) -> list[str]:
    """The site typesets the block that follows the marker."""
    model = model_named(key)
    lines = [*model.written.get("equations", ()), *(_event(*each) for each in model.events.items())]
    states = [
        _symbol(model, section, name)
        for section in ("states", "unknowns")
        for name in getattr(model, section)
    ]
    given = f"The input is `{model.input}` ({model.input_unit})."
    if model.terminals:
        given = f"`{model.input}` is the voltage across it and `{model.terminals.current}` the current through it."
        given += f" `{model.terminals.heat}` is the heat from its neighbours." * bool(model.terminals.heat)
    return [
        given.replace(" (1)", "") + f" Variables: {', '.join(states)}." * bool(states),
        "\n".join([f"<!-- equations of {key} -->", "```text", *lines, "```"]),
    ]


def _symbol(model: Model, section: str, name: str) -> str:
    state = getattr(model, section)[name]
    kind = " or ".join(format_quantity(value, "1") for value in state.values) or state.unit
    about = [
        each for each in (kind, _plain(model.written[section][name].get("doc", ""))) if each not in ("", "1")
    ]
    return f"`{name}`" + f" ({'; '.join(about)})" * bool(about)


def _event(name: str, event: Event) -> str:
    trigger = {
        "when": f"when {as_text(event.condition)}",
        "crosses": f"as {as_text(event.condition)} becomes true",
        "after": f"{as_text(event.delay)} after {event.source}",
    }[event.trigger]
    gate = "" if event.gate is TRUE else f", while {as_text(event.gate)}"
    actions = ", ".join(f"{state} = {as_text(new)}" for state, new in event.actions)
    return f"{name} {trigger}{gate}" + f": {actions}" * bool(actions)


def _summary(model: Model) -> str:
    """Return its first sentence, after the model's name if other profiles can use it."""
    sentence = _plain(re.split(r"(?<=\.) (?=[A-Z0-9])", model.written.get("doc", ""))[0])
    return f"Model `{model.name}`. {sentence}" if model.name in shipped(MODELS) else sentence


def _plain(text: str) -> str:
    """Keep Markdown from reading a file's text as its own."""
    return re.sub(r"([\\*|\[\]`])", r"\\\1", " ".join(text.split())).replace("<", "&lt;")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))


if __name__ == "__main__":
    for path, text in pages().items():
        (DOCS / path).parent.mkdir(exist_ok=True)
        (DOCS / path).write_text(text, "utf-8")
