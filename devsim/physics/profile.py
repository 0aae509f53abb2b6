"""A profile: a model with one device's values, and the time step that networks use for it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from devsim.config.field import Field
from devsim.config.units import format_quantity
from devsim.config.yaml_file import dump_yaml, parse_yaml, read_yaml
from devsim.errors import DevsimError, quote, suggest, warn_once
from devsim.files import check_new, locate, write_text
from devsim.physics.bench import SOURCES, bench_parameters, default_source, on_bench
from devsim.physics.circuit_file import read_circuit
from devsim.physics.covariance import Covariance, read_covariance
from devsim.physics.model import Model, Parameter
from devsim.physics.model_file import SETTINGS, read_model
from devsim.physics.spread import Correlations, read_correlations, read_share
from devsim.showable import Showable

FORMAT = 1
PROFILES = "device_profiles"
UNNAMED = "custom"  # the name of a profile that has neither a file nor a `name`
INTEGRATORS = ("exponential", "euler")
MAX_SUBSTEPS = 10_000
_MAX_IN_REPR = 16  # parameters
_IN_INPUT_UNIT = ("input_scale", "input_offset", "drive_range")
_KEYS = (
    *("format", "name", "model", "circuit", "parameters", "driven_by"),
    *(*SETTINGS, "correlations", "covariance", "provenance"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Showable):
    """A model with one device's values. Get one from `devsim.load_profile`, or from a fit.

    A profile never changes: `replace` returns a new one. All its values are in SI. The settings from `dt` to
    `threshold_noise` are for networks, and one that is None is chosen from the physics or left out.

    Attributes:
        name: What reports call it.
        parameters: Each parameter's value, by name.
        spread: Standard deviations from device to device, by name, as shares of the value: 0.05 is 5 %.
        source: Where the equations and values come from.
        provenance: Of a fitted profile: the verdict, the files, and under "parameters" each value's origin.
        dt: The length of one time step, in seconds.
        substeps: How many parts each step is solved in.
        integrator: "exponential" or "euler".
        input_scale: The drive, in volts or amperes, for each unit of a network's input.
        input_offset: The drive at an input of 0.
        drive_range: The lowest and the highest drive that the driver can deliver.
        threshold_noise: The threshold's standard deviation from cycle to cycle, as a share of its distance
            from rest.
    """

    name: str
    model: Model
    parameters: Mapping[str, float]
    spread: Mapping[str, float]
    dt: float | None
    integrator: str
    substeps: int
    input_scale: float | None
    input_offset: float | None
    threshold_noise: float | None
    source: str
    provenance: Mapping[str, Any]
    correlations: Correlations = field(default_factory=dict)  # within the spread
    covariance: Covariance | None = None  # of the errors of fitted values
    drive_range: tuple[float, float] | None = None

    @property
    def reset(self) -> str:
        return self.model.reset

    @property
    def settable(self) -> dict[str, Parameter]:
        """The parameters, and for a device those of the bench that are not yet given."""
        bench = bench_parameters(self.model.device) if self.model.device else {}
        return {**self.model.parameters, **bench}

    def driven_by(self, unit: str | None) -> Profile:
        """Return a device on a source of volts ("V") or amperes ("A"), or else on its default. Others are unchanged."""
        source = {unit: source for source, unit in SOURCES.items()}.get(unit or "")
        if not self.model.device or (source or default_source(self._bench)) == self.model.bench[0]:
            return self
        driven = load_profile(self.to_dict() | dict.fromkeys(_IN_INPUT_UNIT) | {"driven_by": source})
        if unit is None:
            self._warn_of_lost_range(driven)
        return driven

    def _warn_of_lost_range(self, other: Profile) -> None:
        if self.drive_range and not other.drive_range:
            warn_once(
                f"profile {self.name!r}: drive_range is in {self.model.input_unit}, but on this bench the drive is in "
                f"{other.model.input_unit}, so nothing is clipped. Write the bench and its drive_range together."
            )

    def range_text(self) -> str:
        """Return `drive_range` as "0 V to 5 V"."""
        return " to ".join(format_quantity(end, self.model.input_unit, 6) for end in self.drive_range or ())

    @property
    def _bench(self) -> dict[str, float]:
        own = self.model.device.parameters if self.model.device else self.parameters
        return {name: value for name, value in self.parameters.items() if name not in own}

    def replace(self, **changes: Any) -> Profile:
        """Return a copy with new values, as in `replace(R_s="2 ohm", dt="10 ns")`.

        Args:
            **changes: Parameters or settings, each a number in SI or text with its unit. A device also takes
                its bench's, such as `R_s` and `C_m`. `V_th={"spread": "5 %"}` sets a spread. For a circuit's
                names, write `**{"X2.V_th": "2 V"}`.

        Raises:
            DevsimError: For an unknown name, a wrong unit, or a value that the model does not allow.
        """
        return self.changed(Field.of(changes, f"{self.name}.replace()"))

    def changed(self, changes: Field) -> Profile:
        """`replace`, for values that know their place in a file."""
        document = Field.of(self.to_dict(), changes.origin)
        parameters = document.get("parameters")
        parameters.key, parameters.line = changes.key, changes.line
        chosen = []
        for name, entry in changes.mapping((*self.settable, *SETTINGS)).items():
            if name in SETTINGS:
                document.value[name] = entry
            elif name in self.spread and not isinstance(entry.value, dict):
                parameters.value[name].value["value"] = entry
            elif isinstance(entry.value, dict) and "value" not in entry.value and name in self.parameters:
                parameters.value[name] = replace(
                    entry, value={"value": Field(self.parameters[name], ""), **entry.value}
                )
                continue
            else:
                parameters.value[name] = entry
            if name in (origins := document.get("provenance").get("parameters").mapping()):
                origins[name].value = "set"
            chosen.append(name)
        if self.covariance:
            document.value["covariance"] = Field.of(
                self.covariance.without(chosen).to_dict(), changes.origin, "covariance"
            )
        changed = _from_document(document, self.name)
        if changed.model.input_unit == self.model.input_unit:
            return changed
        # A load has turned the source from current to voltage, so the old scale is in the wrong unit.
        stale: dict[str, Any] = {name: None for name in _IN_INPUT_UNIT if name not in changes.mapping()}
        changed = replace(changed, **stale)
        if "drive_range" in stale:
            self._warn_of_lost_range(changed)
        return changed

    def to_dict(self) -> dict[str, Any]:
        """Return the profile as plain data that stands alone: the model is written out in it."""
        parameters = {
            name: {"value": value, "spread": self.spread[name]} if name in self.spread else value
            for name, value in self.parameters.items()
        }
        settings = {name: getattr(self, name) for name in SETTINGS if getattr(self, name) is not None}
        if self.drive_range:
            settings["drive_range"] = list(self.drive_range)
        if self.model.device and self.model.bench[0] != default_source(self._bench):
            settings["driven_by"] = self.model.bench[0]
        if self.covariance:
            settings["covariance"] = self.covariance.to_dict()
        for (first, second), value in self.correlations.items():
            settings.setdefault("correlations", {}).setdefault(first, {})[second] = value
        copied = {"provenance": dict(self.provenance)} if self.provenance else {}
        copied = json.loads(
            json.dumps(
                copied | {"circuit" if self.model.circuit else "model": self.model.written}, default=str
            )
        )
        return {"format": FORMAT, "name": self.name, "parameters": parameters, **settings, **copied}

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a YAML file that loads as this very profile. It holds the equations too, so it stands alone.

        Args:
            path: The file to write.
            overwrite: Whether to replace an existing file, which is otherwise an error.
        """
        if not overwrite:
            check_new(path, "Choose another name, or pass overwrite=True.")
        write_text(Path(path), dump_yaml(self.to_dict()))

    def rows(self) -> list[tuple[str, str, str]]:
        """Return (name, value with its unit, meaning) for each parameter and step setting."""
        rows = []
        for name, parameter in self.model.parameters.items():
            spread = f" ± {100 * self.spread[name]:g} %" if name in self.spread else ""
            origin = self.provenance.get("parameters", {}).get(name)
            meaning = f"{parameter.doc} ({origin})".strip() if origin else parameter.doc
            rows.append((name, format_quantity(self.parameters[name], parameter.unit, 6) + spread, meaning))
        if self.dt:
            substeps = f", in {self.substeps} substeps" if self.substeps > 1 else ""
            rows.append(("dt", format_quantity(self.dt, "s", 6), f"time step ({self.integrator}{substeps})"))
        if self.drive_range:
            rows.append(("drive_range", self.range_text(), "what the driver can deliver, in networks"))
        if self.threshold_noise:
            rows.append(
                ("threshold_noise", f"{100 * self.threshold_noise:g} %", "from cycle to cycle, in networks")
            )
        return rows

    def _identity(self) -> tuple[Any, ...]:
        settings = tuple(getattr(self, name) for name in SETTINGS)
        spread = tuple(self.spread.items()), frozenset(self.correlations.items())
        return self.model, tuple(self.parameters.items()), spread, settings

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Profile) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __reduce__(self) -> tuple[Any, ...]:
        return load_profile, (self.to_dict(),)

    def __repr__(self) -> str:
        specs = self.model.parameters
        values = [
            f"{name}={format_quantity(value, specs[name].unit)}" for name, value in self.parameters.items()
        ]
        values[_MAX_IN_REPR:] = [f"and {len(values) - _MAX_IN_REPR:,} more"] * (len(values) > _MAX_IN_REPR)
        step = [f"dt={format_quantity(self.dt, 's')}"] if self.dt else []
        step += [f"drive_range={self.range_text()}"] if self.drive_range else []
        return f"Profile({', '.join([self.name, *values, *step])})"


ProfileLike = Profile | str | os.PathLike[str] | Mapping[str, Any]


def load_profile(profile: ProfileLike) -> Profile:
    """Load a device, neuron, circuit or synapse, and check its equations, units and values.

    Args:
        profile: A built-in name such as "vo2_switch", the path of a YAML file, or a mapping with that file's
            keys. A `Profile` is returned as it is. `devsim profiles` lists the built-in names.

    Returns:
        A `Profile`, with all values in SI.

    Raises:
        DevsimError: With the file, the line and what to write there.
    """
    if isinstance(profile, Profile):
        return profile
    if isinstance(profile, Mapping):
        return read_profile(Field.of(profile, "profile"))
    if not isinstance(profile, str | os.PathLike):
        raise DevsimError(f"profile: got {quote(profile)}. Write a name such as 'vo2_rc', or a path.")
    return _from_file(locate("profile", profile, PROFILES))


def read_profile(reference: Field) -> Profile:
    """Return the profile that a field of another file names or contains."""
    if isinstance(reference.value, dict):
        return _from_document(reference, UNNAMED)
    with reference.blame():
        return _from_file(locate("profile", reference.text(), PROFILES, reference.folder))


def _from_file(path: Path) -> Profile:
    return _from_document(read_yaml(path), path.stem)


def _from_document(document: Field, default_name: str) -> Profile:
    document.check_format(FORMAT)
    if "equations" in document.mapping():
        raise document.error("this is a model, not a profile. Name it under 'model:' in a profile.")
    document.mapping(_KEYS)
    get, name = document.get, document.get("name", default_name).text()
    model, drawn = _read_model(document, name)
    if get("reset", "hard").choice(("hard", "soft")) == "soft":
        with get("reset").blame():
            model = model.with_soft_reset()
    values, spread = _read_parameters(get("parameters"), model)
    spread = {name: share for name, share in drawn.items() if name not in spread} | spread

    def optional(name: str, unit: str, positive: bool = False) -> float | None:
        return None if get(name).value is None else get(name).quantity(unit, positive)

    known = {**model.parameters, **(bench_parameters(model.device) if model.device else {})}
    unit = model.input_unit
    input_scale = optional("input_scale", "delta_K" if unit == "K" else unit)
    if input_scale == 0:
        raise get("input_scale").wrong("a value other than 0, or the input would have no effect")
    return Profile(
        name=name,
        model=model,
        parameters=MappingProxyType(values),
        spread=MappingProxyType(spread),
        dt=optional("dt", "s", positive=True),
        integrator=get("integrator", INTEGRATORS[0]).choice(INTEGRATORS),
        substeps=get("substeps", 1).integer(most=MAX_SUBSTEPS),
        input_scale=input_scale,
        input_offset=optional("input_offset", unit),
        threshold_noise=None
        if get("threshold_noise").value is None
        else read_share(get("threshold_noise")) or None,
        source="" if get("source").value is None else get("source").text(),
        provenance=MappingProxyType(_read_provenance(get("provenance"))),
        correlations=MappingProxyType(read_correlations(get("correlations"), known)),
        covariance=read_covariance(get("covariance"), model, values),
        drive_range=_read_drive_range(get("drive_range"), unit),
    )


def _read_drive_range(entry: Field, unit: str) -> tuple[float, float] | None:
    if isinstance(entry.value, str) and entry.value.lstrip().startswith("["):  # as a command line gives it
        entry = parse_yaml(entry.value, entry.origin, key=entry.key)
    if entry.value is None or str(entry.value).strip().lower() in ("none", "null"):
        return None
    if not isinstance(entry.value, list) or len(entry.value) != 2:
        example = ", ".join(format_quantity(end, unit) for end in (0, 5))
        raise entry.wrong(f"the lowest and the highest drive, such as [{example}], or none")
    low, high = (end.quantity(unit) for end in entry.value)
    if low >= high:
        raise entry.wrong("the lowest drive first, and then a higher one")
    return low, high


def _read_model(document: Field, name: str) -> tuple[Model, dict[str, float]]:
    """Return what is to be run, whichever way it is written, and the spread that a circuit's parts state."""
    get = document.get
    if "circuit" in document.mapping():
        if "model" in document.mapping():
            raise get("model").error(
                "there is also a circuit. Keep one; a circuit's devices go under 'devices'."
            )
        model, spread = read_circuit(get("circuit"), name, _read_device)
    else:
        document.mapping(required=("model",))
        model, spread = read_model(get("model")), {}
    if not model.terminals:
        if get("driven_by").value is not None:
            raise get("driven_by").error("only a device has a choice of source. Leave it out.")
        return model, spread
    bench = {}
    for key, parameter in bench_parameters(model).items():
        if (entry := get("parameters").get(key)).value is not None:
            bench[key] = (entry.get("value") if isinstance(entry.value, dict) else entry).quantity(
                parameter.unit
            )
    source = default_source(bench) if get("driven_by").value is None else get("driven_by").choice(SOURCES)
    return on_bench(model, bench, source), spread


def _read_device(reference: Field) -> Profile:
    document, name = reference, UNNAMED
    if not isinstance(reference.value, dict):
        with reference.blame():
            path = locate("profile", reference.text(), PROFILES, reference.folder)
        document, name = read_yaml(path), path.stem
    if "circuit" in document.mapping():  # before it is read, since it may name itself
        raise reference.error("this is a circuit, not a device. Write its parts here.")
    return _from_document(document, name)


def _read_provenance(section: Field) -> dict[str, Any]:
    origins = {name: entry.text() for name, entry in section.get("parameters").mapping().items()}
    return {name: entry.plain() for name, entry in section.mapping().items()} | (
        {"parameters": origins} if origins else {}
    )


def _read_parameters(section: Field, model: Model) -> tuple[dict[str, float], dict[str, float]]:
    entries = section.mapping()
    for name, entry in entries.items():
        if name not in model.parameters:
            known = {**model.parameters, **(bench_parameters(model.device) if model.device else {})}
            remedy = "Move it out of 'parameters'." if name in SETTINGS else suggest(name, known)
            raise entry.error(f"model {model.name!r} has no such parameter. {remedy}")
    values, spread = {}, {}
    for name, parameter in model.parameters.items():
        if name not in entries and parameter.default is None:
            about = f" ({parameter.doc})" if parameter.doc else ""
            raise section.error(
                f"{name}{about} is missing. Add '{name}: ...' with a value in {parameter.unit}."
            )
        entry = section.get(name, parameter.default)
        if isinstance(entry.value, dict):
            if "spread" in entry.mapping(("value", "spread"), required=("value",)):
                spread[name] = read_share(entry.get("spread"))
            entry = entry.get("value")
        values[name] = entry.quantity(parameter.unit)
        with entry.blame():
            parameter.check(values[name])
    with section.blame():
        model.check_requirements(values)
    return values, spread
