"""What a fit is asked to do: its files, and which parameters are free within which bounds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from devsim.config.field import Field
from devsim.config.options import options_of, with_defaults
from devsim.errors import suggest
from devsim.fitting.bench import bench_parts, needed_to_oscillate, with_parts
from devsim.fitting.commands import fit
from devsim.fitting.instrument import Instrument
from devsim.fitting.measurement import Measurement
from devsim.fitting.objectives.kinds import KINDS, objective_of
from devsim.fitting.objectives.objective import Objective
from devsim.instruments.reader import table_from, table_of
from devsim.instruments.table import Table
from devsim.physics.profile import Profile
from devsim.physics.roles import specimen_parameters
from devsim.solver.drive import drive_files

PER_FILE = tuple(
    option.name for option in options_of(fit) if option.per_file
)  # each may be given for all too
Tables = dict[int, Table]  # by the file's position


@dataclass(frozen=True)
class FitProblem:
    profile: Profile  # with the values that were set
    objectives: list[Objective]
    held_out: list[Objective]
    limits: dict[str, tuple[float, float]]  # of the free parameters, in SI
    fixed: list[str]  # by the user
    counted: dict[str, float]  # by the data
    files: list[Path]
    max_steps: int
    one_of_many: bool = False  # as on a wafer, where no file needs a bias of its own

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(each.kind for each in (*self.objectives, *self.held_out))

    @property
    def bearing(self) -> set[str]:
        """The parameters that the data bears on."""
        return {name for each in self.objectives for name in each.parameters()}

    @property
    def idle(self) -> set[str]:
        return set(self.profile.model.parameters) - self.bearing - set(self.limits) - set(self.fixed)


class Measurements(NamedTuple):
    profile: Profile  # with the values that were set, and the parts of the bench that it needs
    objectives: list[Objective]
    held_out: list[Objective]
    files: list[Path]
    bearing: set[str]  # the parameters that the data bears on, unless each file has its own
    counted: dict[str, float]  # by the data


def read_measurements(
    profile: Profile,
    settings: Field,
    named: Sequence[str] = (),
    tables: Tables | None = None,
    kinds: Sequence[str] | None = None,
) -> Measurements:
    """Read a fit's files. Parts of the bench that are `named` are put in; the rest is as for `read_problem`."""
    settings, tables = with_defaults(fit, settings), {} if tables is None else tables
    given = settings.get
    profile, stated = profile.changed(given("parameters")), given("parameters").mapping()
    if not given("data").items():
        raise given("data").wrong("one or more measurement files")
    first, *others = (_own_parameters(entry).mapping(profile.settable) for entry in given("data").items())
    common = [name for name in first if all(name in other for other in others)]
    profile = with_parts(profile, [*named, *common])
    objectives, held_out, files = _read_files(profile, settings, tables, kinds)
    wanted = [
        name
        for each in objectives
        if each.kind == "oscillation" and given("free").value is None
        for name in needed_to_oscillate(profile, each.model.input_unit)
        if name not in (*stated, *each.data.bench)
    ]
    if wanted:
        profile = with_parts(profile, wanted)
        objectives, held_out, files = _read_files(profile, settings, tables, kinds)
    bearing = {name for each in objectives for name in each.parameters() - set(each.data.bench)}
    counted = {
        name: value for each in objectives for name, value in each.counted.items() if name not in stated
    }
    return Measurements(profile, objectives, held_out, files, bearing, counted)


def read_problem(
    profile: Profile, settings: Field, tables: Tables | None = None, kinds: Sequence[str] | None = None
) -> FitProblem:
    """`tables` keeps what was read, for the next model. `kinds` prescribes each file's kind of measurement."""
    settings = with_defaults(fit, settings)
    given = settings.get
    stated, bounds = given("parameters").mapping(), given("bounds").mapping(profile.settable)
    asked = [name.strip() for item in given("free").items() for name in item.text().split(",")]
    profile, objectives, held_out, files, bearing, counted = read_measurements(
        profile, settings, [*asked, *bounds], tables, kinds
    )
    specs = profile.model.parameters
    if given("free").value is None:
        open_to_fit = bearing.intersection(specimen_parameters(profile.model)) - {*stated, *counted}
        free = [name for name in specs if name in open_to_fit or name in bounds]
    else:
        free = asked
    for name in free:
        if name not in specs:
            raise given("free").error(
                f"the model has no parameter {name!r}. {suggest(name, profile.settable)}"
            )
    for name in bounds.keys() - set(free):
        raise bounds[name].error("it has bounds but is not free. Add it to the free parameters.")
    if not free:
        raise given("free").error(f"nothing is left to fit. {suggest('', bearing)}")
    limits = {name: _limits(profile, name, bounds.get(name)) for name in specs if name in free}
    fixed = [name for name in stated if name in specs and name not in limits]
    steps, one_of_many = given("max_steps").integer(), given("each").value is True
    return FitProblem(profile, objectives, held_out, limits, fixed, counted, files, steps, one_of_many)


def _limits(profile: Profile, name: str, asked: Field | None) -> tuple[float, float]:
    spec = profile.model.parameters[name]
    low = max(
        spec.bounds.get("at_least", -math.inf), math.nextafter(spec.bounds.get("above", -math.inf), math.inf)
    )
    high = min(
        spec.bounds.get("at_most", math.inf), math.nextafter(spec.bounds.get("below", math.inf), -math.inf)
    )
    low, high = (
        end if 1e-300 < abs(end) < 1e300 else 0.0 if abs(end) < 1 else end * math.inf for end in (low, high)
    )
    if asked is None:
        return low, high
    ends = asked.text().split(":") if isinstance(asked.value, str) else [item.value for item in asked.items()]
    if len(ends) != 2:
        raise asked.wrong("LOW:HIGH, such as 1kohm:1Mohm; either may be left out")
    with asked.blame():
        lower, upper = (
            None if end in (None, "") else Field(end, asked.origin, asked.key, asked.line).quantity(spec.unit)
            for end in ends
        )
    low, high = (
        max(low, -math.inf if lower is None else lower),
        min(high, math.inf if upper is None else upper),
    )
    if not low < high:
        raise asked.wrong("a lower bound below the upper one, within what the model allows")
    return low, high


def _own_parameters(entry: Field) -> Field:
    return entry.get("parameters") if isinstance(entry.value, dict) else Field(None, entry.origin)


def _read_files(
    profile: Profile, settings: Field, tables: Tables, kinds: Sequence[str] | None
) -> tuple[list[Objective], list[Objective], list[Path]]:
    files: list[Path] = []
    fitted = settings.get("data").items()
    objectives = [
        _read_objective(profile, entry, settings, files, tables, k, kinds[k] if kinds else None)
        for k, entry in enumerate([*fitted, *settings.get("hold_out").items()])
    ]
    return objectives[: len(fitted)], objectives[len(fitted) :], files


def _read_objective(
    profile: Profile,
    entry: Field,
    settings: Field,
    files: list[Path],
    tables: Tables,
    position: int,
    kind: str | None,
) -> Objective:
    own = (
        entry.mapping(("file", "parameters", *PER_FILE), required=("file",))
        if isinstance(entry.value, dict)
        else {}
    )
    source, options = own.get("file", entry), replace(settings, value=settings.mapping() | own)
    option = options.get
    if isinstance(source.value, pd.DataFrame):
        name = source.key
        table = table_of(source.value, name, option("columns").plain())
    else:
        files.append(source.path())
        if position not in tables:
            tables[position] = table_from(source.path(), options)
        name, table = source.path().name, tables[position]
    files += drive_files(option("drive"))
    changes = _own_parameters(entry)
    bench = {key: profile.settable[key] for key in changes.mapping(profile.settable)}
    values = {key: changes.get(key).quantity(spec.unit) for key, spec in bench.items()}
    for key, spec in bench.items():
        with changes.get(key).blame():
            spec.check(values[key])
    if parts := {key: values[key] for key in bench_parts(profile, values)}:
        profile = profile.replace(**parts)
    drop = option("drop_missing").value is not None and option("drop_missing").flag()
    data = Measurement(
        name, table, option("drive"), values, drop, list(table.notes), Instrument.read(options)
    )
    kind = kind if option("measurement").value is None else option("measurement").choice(KINDS)
    with Field(None, table.origin).blame():
        objectives = objective_of(profile, data, kind)
    data.warnings += data.assumptions()
    if objectives.kind not in ("oscillation", "response") and data.instrument != Instrument():
        data.warnings.append("This is no trace, so the window, offset and bandwidth do not apply to it.")
    return objectives
