"""Read a model file, checking every name, unit and event."""

from __future__ import annotations

import graphlib
import math
import re
from collections.abc import Mapping
from dataclasses import replace

from devsim.config.field import Field
from devsim.config.units import dimension_of
from devsim.config.yaml_file import read_yaml
from devsim.errors import quote, suggest
from devsim.files import locate
from devsim.physics import roles
from devsim.physics.dimensions import Kind, check_kind, kind_of
from devsim.physics.expression import FALSE, TRUE, Node, in_order, number, substitute, symbols_in
from devsim.physics.model import BOUNDS, MAX_MODES, SPIKE, Event, Model, Parameter, State, Terminals
from devsim.physics.parser import check_name, parse_expression

FORMAT = 1
MODELS = "device_profiles/models"
MAX_OPERATIONS = 5000

# These share a namespace with parameters in Profile.replace() and on the command line.
SETTINGS = (
    "dt",
    "integrator",
    "substeps",
    "input_scale",
    "input_offset",
    "drive_range",
    "threshold_noise",
    "reset",
    "source",
)
RESERVED = (*SETTINGS, "drive", "time")

_KEYS = (
    "format",
    "name",
    "doc",
    "input",
    "terminals",
    "parameters",
    "states",
    "unknowns",
    "equations",
    "events",
    "outputs",
    "require",
)
_TERMINALS = ("voltage", "current", "temperature", "heat")
_TRIGGERS = ("when", "crosses", "after")
_OUTPUT_UNITS = {"voltage": "V", "current": "A", "power": "W"}
_INEQUALITIES = ("lt", "le", "gt", "ge")
_IMPLICIT = re.compile(r"\s*0\s*=(?!=)(.*)", re.DOTALL)
_ASSIGNMENT = re.compile(r"\s*(?:d\s*(\w+)\s*/\s*dt|(\w+))\s*=(?!=)(.*)", re.DOTALL)


def read_model(reference: Field) -> Model:
    """Return the model that a profile's `model:` means: a built-in name, a path, or the mapping."""
    if isinstance(reference.value, dict):
        return _ModelReader(reference).read("custom")
    with reference.blame():
        path = locate("model", reference.text(), MODELS, reference.folder)
    return _ModelReader(read_yaml(path)).read(path.stem)


class _ModelReader:
    def __init__(self, document: Field) -> None:
        document.check_format(FORMAT)
        document.mapping(_KEYS, required=("equations",))
        if ("input" in document.mapping()) == ("terminals" in document.mapping()):
            raise document.error(
                "write either 'input: {v_in: V}', or for a device 'terminals: {voltage: v, current: i}'."
            )
        document.mapping(required=() if "terminals" in document.mapping() else ("states",))
        self.document = document
        self.kinds: dict[str, Kind] = {}  # all that an equation may name
        self.fixed: dict[str, Kind] = {}  # parameters, and quantities of parameters alone
        self.declared: dict[str, Field] = {}

    def read(self, default_name: str) -> Model:
        get = self.document.get
        input_name, input_unit = self.input()
        parameters = self.with_roles(
            {name: self.parameter(name, spec) for name, spec in get("parameters").mapping().items()}
        )
        self.fixed = {name: self.kinds[name] for name in parameters}
        state_fields = get("states").mapping()
        state_units = {name: self.state_unit(name, spec) for name, spec in state_fields.items()}
        unknown_fields = get("unknowns").mapping()
        for name, spec in unknown_fields.items():
            self.declare(name, spec, spec.mapping(("unit", "start", "doc"), required=("unit",))["unit"])
        quantities, derivatives = self.equations(state_units)
        implicit = [
            (line, found[1])
            for line in get("equations").items()
            if (found := _IMPLICIT.fullmatch(line.text()))
        ]
        residuals = tuple(self.expression(line, None, text=right) for line, right in implicit)
        states = {name: self.state(spec, state_units[name]) for name, spec in state_fields.items()}
        events: dict[str, Event] = {}
        for name, spec in get("events").mapping().items():
            events[name] = self.event(name, spec, states, events)
        name = get("name", default_name).text()
        model = Model(
            name=name,
            input=input_name,
            input_unit=input_unit,
            parameters=parameters,
            states=states,
            quantities=quantities,
            derivatives=derivatives,
            events=events,
            outputs={name: self.output(name, spec) for name, spec in get("outputs").mapping().items()},
            requirements=tuple(
                self.expression(item, "condition", self.fixed) for item in get("require").items()
            ),
            spike_unit="1",
            unknowns={
                name: self.state(spec, spec.get("unit").text()) for name, spec in unknown_fields.items()
            },
            residuals=residuals,
            terminals=self.terminals([*derivatives, *unknown_fields]),
            written={"format": FORMAT, "name": name}
            | {key: value for key, value in self.document.plain().items() if key not in ("format", "name")},
        )
        self.check_whole(model)
        self.check_implicit(model, [line for line, _ in implicit])
        kind = kind_of(model.spike_margin(), self.kinds) if SPIKE in events else "any"
        unit = "1" if kind == "any" else str(kind)
        return replace(model, spike_unit="delta_K" if unit == "K" else unit)

    def input(self) -> tuple[str, str]:
        get = self.document.get
        if "terminals" in self.document.mapping():
            entries = get("terminals").mapping(_TERMINALS, required=("voltage", "current"))
            if "heat" in entries or "temperature" in entries:
                get("terminals").mapping(required=("temperature", "heat"))
                self.declare(entries["heat"].text(), entries["heat"], replace(entries["heat"], value="W"))
            voltage = entries["voltage"]
            return voltage.text(), self.declare(voltage.text(), voltage, replace(voltage, value="V"))
        if len(inputs := get("input").mapping()) != 1:
            raise get("input").wrong("one name with its unit, such as {v_in: V}")
        [(name, unit)] = inputs.items()
        return name, self.declare(name, unit, unit)

    def terminals(self, variables: list[str]) -> Terminals | None:
        if not (entries := self.document.get("terminals").mapping()):
            return None
        current = entries["current"]
        if current.text() not in self.kinds:
            raise current.error(f"no equation gives {quote(current.text())}. Add one such as 'i = v / R'.")
        self.expression(current, dimension_of("A"))
        if "heat" not in entries:
            return Terminals(current.text())
        self.expression(entries["temperature"], dimension_of("K"))
        return Terminals(current.text(), entries["temperature"].choice(variables), entries["heat"].text())

    def claim(self, name: str, place: Field) -> None:
        with place.blame():
            check_name(name)
        if name in RESERVED:
            raise place.error(f"the name {name!r} is a profile setting. Write another.")
        if name in self.declared:
            raise place.error(f"{name!r} is already declared, as {self.declared[name].key}. Rename one.")
        self.declared[name] = place

    def declare(self, name: str, place: Field, unit: Field) -> str:
        self.claim(name, place)
        with unit.blame():
            self.kinds[name] = dimension_of(unit.text())
        return unit.text()

    def expression(
        self,
        place: Field,
        wanted: Kind | None,
        names: Mapping[str, Kind] | None = None,
        text: str | None = None,
    ) -> Node:
        names = self.kinds if names is None else names
        with place.blame():
            node = parse_expression(place.text() if text is None else text)
            if wanted is None:
                kind_of(node, names)
            else:
                check_kind(node, names, wanted)
        return node

    def parameter(self, name: str, spec: Field) -> Parameter:
        entries = spec.mapping(("unit", "default", *BOUNDS, "role", "doc"), required=("unit",))
        unit = self.declare(name, spec, entries["unit"])
        bounds = {word: entries[word].quantity(unit) for word in BOUNDS if word in entries}
        parameter = Parameter(unit, None, bounds, spec.get("doc", "").text())
        if "default" not in entries:
            return parameter
        with entries["default"].blame():
            parameter.check(default := entries["default"].quantity(unit))
        return replace(parameter, default=default)

    def with_roles(self, parameters: dict[str, Parameter]) -> dict[str, Parameter]:
        get, is_device = self.document.get, "terminals" in self.document.mapping()
        holders: dict[str, str] = {}
        for name, spec in get("parameters").mapping().items():
            if (entry := spec.get("role")).value is None:
                continue
            role = entry.choice(roles.UNITS)
            if role in holders:
                raise entry.error(f"{holders[role]!r} has this role already. Keep one.")
            if not roles.suits(role, parameters[name]):
                raise entry.error(
                    f"this role takes the unit {roles.UNITS[role]}, but got {parameters[name].unit}. Change one."
                )
            if role == roles.LOAD and is_device:
                raise entry.error("a device's load is on its bench, as R_s. Leave the role out.")
            holders[role], parameters[name] = name, replace(parameters[name], role=role)
        if not holders and not is_device:
            parameters = roles.with_customary_roles(parameters)
        named = str(get("outputs").get("ambient").value).strip()  # stored models declare the role so
        if roles.AMBIENT not in holders and named in parameters:
            parameters[named] = replace(parameters[named], role=roles.AMBIENT)
        return parameters

    def state_unit(self, name: str, spec: Field) -> str:
        entries = spec.mapping(("unit", "start", "values", "detached", "doc"))
        spec.mapping(required=() if "values" in entries else ("unit",))
        return self.declare(name, spec, spec.get("unit", "1"))

    def state(self, spec: Field, unit: str) -> State:
        values = tuple(item.quantity(unit) for item in spec.get("values").items())
        if "values" in spec.mapping() and not 2 <= len(values) == len(set(values)):
            raise spec.get("values").wrong("at least two different numbers, such as [0, 1]")
        start = spec.get("start", values[0] if values else 0)
        if values:
            if start.quantity(unit) not in values:
                raise start.wrong(f"one of the state's values, {list(values)}")
            return State(unit, number(start.quantity(unit)), values)
        detached = spec.get("detached", False).flag()
        if re.fullmatch(r"[-+−]?[0-9.][^*/()]*", start.text()) and not re.search(r"\s[-+]\s", start.text()):
            return State(unit, number(start.quantity(unit)), detached=detached)
        return State(unit, self.expression(start, dimension_of(unit), self.fixed), detached=detached)

    def equations(self, states: Mapping[str, str]) -> tuple[dict[str, Node], dict[str, Node]]:
        named: dict[str, Node] = {}
        rates: dict[str, tuple[Field, str]] = {}
        for line in self.document.get("equations").items():
            if _IMPLICIT.fullmatch(line.text()):
                continue
            match = _ASSIGNMENT.fullmatch(line.text())
            if not match:
                raise line.wrong("'dx/dt = ...', 'name = ...' or '0 = ...'")
            state, name, right = match.groups()
            if name:
                self.claim(name, line)
                with line.blame():
                    named[name] = parse_expression(right)
            elif state not in states:
                raise line.error(f"{quote(state)} is not under 'states'. {suggest(state, states)}")
            elif state in rates or "values" in self.declared[state].mapping():
                why = (
                    "already has a derivative" if state in rates else "is discrete and changes only in events"
                )
                raise line.error(f"{state!r} {why}. Remove this line.")
            else:
                rates[state] = line, right
        quantities = self.ordered(named)
        second = dimension_of("s")
        return quantities, {
            state: self.expression(line, dimension_of(states[state]) / second, text=right)
            for state, (line, right) in rates.items()
        }

    def ordered(self, named: dict[str, Node]) -> dict[str, Node]:
        uses = {name: [used for used in symbols_in(node) if used in named] for name, node in named.items()}
        try:
            order = list(graphlib.TopologicalSorter(uses).static_order())
        except graphlib.CycleError as error:
            cycle = error.args[1]
            raise self.declared[cycle[0]].error(
                f"defined in a circle: {' -> '.join(cycle)}. Solve for one of them, or list it under 'unknowns' "
                "and write its equation as '0 = ...'."
            ) from None
        for name in order:
            with self.declared[name].blame():
                self.kinds[name] = kind_of(named[name], self.kinds)
            if all(used in self.fixed for used in symbols_in(named[name])):
                self.fixed[name] = self.kinds[name]
        return {name: named[name] for name in order}

    def event(
        self, name: str, spec: Field, states: Mapping[str, State], earlier: Mapping[str, Event]
    ) -> Event:
        with spec.blame():
            check_name(name)
        entries = spec.mapping((*_TRIGGERS, "delay", "while", "then", "doc"))
        triggers = [word for word in _TRIGGERS if word in entries]
        if len(triggers) != 1:
            raise spec.error(
                f"got {len(triggers)} triggers. Write exactly one of 'when', 'crosses' and 'after'."
            )
        event = Event(
            triggers[0],
            gate=self.expression(entries["while"], "condition") if "while" in entries else TRUE,
            actions=tuple(self.action(line, states) for line in spec.get("then").items()),
        )
        if event.trigger != "after":
            if "delay" in entries:
                raise entries["delay"].error("only an 'after' event has a delay. Move it to one.")
            return replace(event, condition=self.expression(entries[event.trigger], "condition"))
        if name == SPIKE:
            raise entries["after"].error("a spike needs a threshold. Write 'when' or 'crosses'.")
        source = entries["after"].text()
        if source not in earlier:
            raise entries["after"].error(
                f"{quote(source)} is not an event above this one. {suggest(source, earlier)}"
            )
        spec.mapping(required=("delay",))
        return replace(
            event, source=source, delay=self.expression(entries["delay"], dimension_of("s"), self.fixed)
        )

    def action(self, line: Field, states: Mapping[str, State]) -> tuple[str, Node]:
        match = _ASSIGNMENT.fullmatch(line.text())
        if not match or not match[2]:
            raise line.wrong("'state = ...'")
        if match[2] not in states:
            raise line.error(f"{quote(match[2])} is not a state. {suggest(match[2], states)}")
        return match[2], self.expression(line, self.kinds[match[2]], text=match[3])

    def output(self, name: str, spec: Field) -> Node:
        with spec.blame():
            check_name(name)
        if name == "latched":
            return self.expression(spec, "condition")
        return self.expression(spec, dimension_of(_OUTPUT_UNITS[name]) if name in _OUTPUT_UNITS else None)

    def check_whole(self, model: Model) -> None:
        """Make the checks that need named quantities resolved."""
        get = self.document.get
        if not model.states and not model.terminals:
            raise get("states").wrong("at least one state, such as 'v: {unit: V}'")
        if math.prod(len(state.values) or 1 for state in model.states.values()) > MAX_MODES:
            raise get("states").error(
                f"discrete states combine in over {MAX_MODES} ways. Declare fewer values."
            )
        if (
            len(in_order([*model.quantities.values(), *model.derivatives.values(), *model.residuals]))
            > MAX_OPERATIONS
        ):
            raise get("equations").error(f"more than {MAX_OPERATIONS} operations. Write a smaller model.")
        for name, event in model.events.items():
            spec = get("events").get(name)
            if (name == SPIKE or event.trigger == "crosses") and model.inline(
                event.condition
            ).op not in _INEQUALITIES:
                raise spec.get(event.trigger).wrong(
                    "one inequality, such as 'v > V_th', and the rest under 'while'"
                )
            self.check_discrete(model, event, spec.get("then"))

    def check_implicit(self, model: Model, lines: list[Field]) -> None:
        """Each unknown needs an equation of its own. One that is taken is freed if its owner can move on."""
        uses = [
            [name for name in symbols_in(model.inline(r)) if name in model.unknowns] for r in model.residuals
        ]
        owners: dict[str, int] = {}

        def assign(row: int, tried: set[str]) -> bool:
            for name in sorted(uses[row], key=owners.__contains__):
                if name not in tried:
                    tried.add(name)
                    if name not in owners or assign(owners[name], tried):
                        owners[name] = row
                        return True
            return False

        for row, line in enumerate(lines):
            if kind_of(model.residuals[row], self.kinds) == "condition":
                raise line.wrong("a number after '0 =', not a condition")
            if not assign(row, set()):
                raise line.error(
                    "no unknown is left for this equation to fix. Add one under 'unknowns', or remove it."
                )
        for name in (name for name in model.unknowns if name not in owners):
            raise self.declared[name].error(
                f"no equation is left to fix it. Add one such as '0 = {name} - ...'."
            )

    def check_discrete(self, model: Model, event: Event, place: Field) -> None:
        allowed = model.inline(event.gate) & model.inline(event.condition)
        for name, new in model.after_event(event).items():
            values = model.states[name].values
            for mode in model.modes(symbols_in(new, allowed)) if values else ():
                if substitute(allowed, mode) is not FALSE and not _among(substitute(new, mode), values):
                    raise place.error(f"{name!r} may leave its values {list(values)}. Assign one of them.")


def _among(root: Node, values: tuple[float, ...]) -> bool:
    fits: dict[Node, bool] = {}
    for node in in_order([root]):
        branches = node.args[1:] if node.op == "where" else ()
        fits[node] = (
            all(fits[b] for b in branches) if branches else node.op == "number" and node.value in values
        )
    return fits[root]
