"""What a fit is asked to do: its files, and which parameters are free within which bounds."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from devsim.config.field import Field
from devsim.config.options import options_of, with_defaults
from devsim.errors import suggest
from devsim.fitting.commands import fit
from devsim.fitting.measurement import Measurement
from devsim.fitting.objectives.kinds import KINDS, objective_of
from devsim.fitting.objectives.objective import Objective
from devsim.instruments.reader import table_from, table_of
from devsim.physics.profile import Profile
from devsim.solver.drive import drive_files

PER_FILE = tuple(
    option.name for option in options_of(fit) if option.per_file
)  # each may be given for all too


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


def read_problem(profile: Profile, settings: Field) -> FitProblem:
    settings = with_defaults(fit, settings)
    given, files = settings.get, list[Path]()
    profile = profile.changed(given("parameters"))
    if not given("data").items():
        raise given("data").wrong("one or more measurement files")
    objectives, held_out = (
        [_read_objective(profile, entry, settings, files) for entry in given(key).items()]
        for key in ("data", "hold_out")
    )
    specs, stated = profile.model.parameters, given("parameters").mapping()
    bearing = {name for each in objectives for name in each.parameters() - set(each.data.bench)}
    counted = {
        name: value for each in objectives for name, value in each.counted.items() if name not in stated
    }
    bounds = given("bounds").mapping(specs)
    if given("free").value is None:
        taken = {*stated, *counted, *(name for name, spec in specs.items() if spec.default is not None)}
        free = [name for name in specs if (name in bearing and name not in taken) or name in bounds]
    else:
        free = [name.strip() for item in given("free").items() for name in item.text().split(",")]
    for name in free:
        if name not in specs:
            raise given("free").error(f"the model has no parameter {name!r}. {suggest(name, specs)}")
    for name in bounds.keys() - set(free):
        raise bounds[name].error("it has bounds but is not free. Add it to the free parameters.")
    if not free:
        raise given("free").error(f"nothing is left to fit. {suggest('', bearing)}")
    limits = {name: _limits(profile, name, bounds.get(name)) for name in specs if name in free}
    fixed = [name for name in stated if name in specs and name not in limits]
    return FitProblem(
        profile, objectives, held_out, limits, fixed, counted, files, given("max_steps").integer()
    )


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


def _read_objective(profile: Profile, entry: Field, settings: Field, files: list[Path]) -> Objective:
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
        name, table = source.path().name, table_from(source.path(), options)
    files += drive_files(option("drive"))
    changes = own.get("parameters", Field(None, entry.origin))
    bench = {key: profile.model.parameters[key] for key in changes.mapping(profile.parameters)}
    values = {key: changes.get(key).quantity(spec.unit) for key, spec in bench.items()}
    for key, spec in bench.items():
        with changes.get(key).blame():
            spec.check(values[key])
    drop = option("drop_missing").value is not None and option("drop_missing").flag()
    data = Measurement(name, table, option("drive"), values, drop, list(table.notes))
    kind = None if option("measurement").value is None else option("measurement").choice(KINDS)
    with Field(None, table.origin).blame():
        objectives = objective_of(profile.model, data, {**profile.parameters, **values}, kind)
    assumed = [
        f"{c.name!r} ({c.basis})" for c in data.table.columns if c.name in data.taken and "assumed" in c.basis
    ]
    data.warnings += [f"The file gives no unit for {', '.join(assumed)}."] * bool(assumed)
    return objectives
