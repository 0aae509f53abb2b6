"""Commented files to start from."""

from __future__ import annotations

import json
import os
from importlib import resources
from pathlib import Path

from devsim.config.field import Field
from devsim.config.units import format_quantity
from devsim.config.yaml_file import dump_yaml
from devsim.errors import DevsimError, check_choice
from devsim.files import check_new, shipped, write_text
from devsim.physics.bench import TYPICAL
from devsim.physics.model_file import MODELS, SETTINGS, read_model
from devsim.physics.profile import PROFILES, Profile, load_profile
from devsim.physics.synapse import is_synapse

KINDS = ("profile", "device", "circuit", "model", "experiment", "sweep", "fit", "measurement", "loop")
_SYNTHETIC = ("measurement", "loop")
_DEVICE = "vo2_switch"
_HINTS = {
    "dt": "1 us    # a network's time step; without it, one is chosen from the physics",
    "threshold_noise": "1 %    # from cycle to cycle, in networks",
}


def write_starter(kind: str, out: Path | None, profile: str | None) -> Path:
    check_choice("new", kind, KINDS)
    path = out or Path(f"{kind}.{'csv' if kind in _SYNTHETIC else 'yaml'}")
    check_new(path)
    if profile and kind in ("device", "circuit", "model", *_SYNTHETIC):
        raise DevsimError(f"--profile: a new {kind} takes none. Leave it out.")
    device = load_profile(name := profile or _DEVICE)
    if kind == "profile":
        text = _profile(device)
    elif kind == "measurement":
        text = _measurement(device)
    elif kind == "loop":
        text = _loop()
    else:
        named = name if name in shipped(PROFILES) else Path(os.path.relpath(name, path.parent)).as_posix()
        text = resources.files(__package__).joinpath(f"starters/{kind}.yaml").read_text("utf-8")
        text = text.replace("PROFILE", json.dumps(named, ensure_ascii=False))
    write_text(path, text)
    return path


def _profile(profile: Profile) -> str:
    model, written = profile.model, profile.to_dict()
    physics = {key: value for key, value in written.items() if key in ("model", "circuit", "driven_by")}
    plain = load_profile(physics | {"parameters": dict(profile.parameters)})
    built_in = model.name in shipped(MODELS) and read_model(Field(model.name, "")).written == model.written
    physics |= {"model": model.name} if built_in else {}
    lines = [
        "# One device's values. Check it with: devsim profiles FILE",
        "format: 1",
        "source: Say where these values come from.",
        dump_yaml(physics).rstrip(),
        "",
        "parameters:    # a bare number is SI; {value: 1.2 V, spread: 5 %} adds a device-to-device spread",
    ]
    for name, spec in model.parameters.items():
        value = format_quantity(profile.parameters[name], spec.unit, 15)
        value = (
            f"{{value: {value}, spread: {100 * profile.spread[name]:g} %}}"
            if name in profile.spread
            else value
        )
        lines.append(
            f"  {f'{name}: {value}':<28}  {'# ' + ' '.join(spec.doc.split()) if spec.doc else ''}".rstrip()
        )
    lines += [
        f"  {f'# {name}: {format_quantity(TYPICAL[name], spec.unit)}':<28}  # on the bench: {spec.doc}"
        for name, spec in profile.settable.items()
        if name not in model.parameters
    ]
    own = {
        n: getattr(profile, n) for n in SETTINGS if n != "source" and getattr(profile, n) != getattr(plain, n)
    }
    if profile.drive_range:
        ends = (format_quantity(end, model.input_unit, 15) for end in profile.drive_range)
        own["drive_range"] = f"[{', '.join(ends)}]"
    hints = [
        f"# {name}: {hint}" for name, hint in _HINTS.items() if name not in own and not is_synapse(model)
    ]
    return (
        "\n".join([*lines, "", *(f"{name}: {value}" for name, value in own.items()), *hints]).rstrip() + "\n"
    )


def _measurement(switch: Profile) -> str:
    """Return an oscillator's trace with 1 % noise and 8 bits, laid out as an oscilloscope would save it."""
    import numpy as np

    from devsim.analysis.commands import simulate

    device = switch.replace(
        R_off="50 kohm", R_on="1 kohm", V_th="2 V", V_hold="0.8 V", C_m="1 nF", R_s="15 kohm"
    )
    traces, time = simulate(device, "6 V", "150 us").traces, np.arange(3000) * 50e-9
    noise = np.random.default_rng(0).normal(0, 0.012, len(time))
    millivolts = np.round((np.interp(time, traces["time"], traces["v"]) + noise) * 100) * 10
    head = [
        "Source,Synthetic: simulated by devsim and not measured",
        "Drive,6 V",
        "Load,15 kohm",
        "",
        "Time (us),CH1 (mV)",
    ]
    return (
        "\n".join([*head, *(f"{t * 1e6:.2f},{v:.0f}" for t, v in zip(time, millivolts, strict=True))]) + "\n"
    )


def _loop() -> str:
    """Return a selector's I-V loop with 1 % noise, laid out as a source meter would save it."""
    import numpy as np

    from devsim.analysis.commands import iv

    device = load_profile("selector").replace(
        I_0="5 uA", V_0="0.9 V", warming=0.8, V_th="2.21 V", V_hold="1.09 V", I_hold="500 uA", R_on="400 ohm"
    )
    voltage = np.concatenate([up := np.arange(1, 121) * 0.025, up[-2::-1]])
    current = iv(device, voltage=voltage).current * np.random.default_rng(0).normal(1, 0.01, len(voltage))
    head = ["Source,Synthetic: simulated by devsim and not measured", "", "Voltage (V),Current (uA)"]
    return (
        "\n".join([*head, *(f"{v:.3f},{i * 1e6:.5g}" for v, i in zip(voltage, current, strict=True))]) + "\n"
    )
