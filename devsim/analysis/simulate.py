"""Simulate one device accurately."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from devsim.analysis.commands import simulate
from devsim.analysis.locking import firing_members, judge_members
from devsim.analysis.regime import DOUBTS, FIGURES, REGIMES, judge
from devsim.analysis.source import drive_of, on_source
from devsim.config.field import Field
from devsim.config.options import with_defaults
from devsim.config.units import format_quantity
from devsim.errors import warn_once
from devsim.physics.expression import evaluate
from devsim.physics.profile import Profile
from devsim.showable import Showable
from devsim.solver.solve import Outcome, solver_of

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Showable):
    """What `devsim.simulate` returns. All values are in SI.

    The regime and the figures of the oscillation describe the second half of the run.

    Attributes:
        profile: What was simulated, with the values that were set.
        duration: The simulated time, in seconds.
        regime: "oscillating", "latched" (stuck on) or "silent".
        frequency: The mean rate of spikes, in hertz; 0 unless it oscillates.
        amplitude: The voltage from peak to peak, in volts; 0 unless it oscillates. For a model without a
            `voltage` output, it is that of the first state.
        energy_per_spike: What the source delivers, in joules; None unless it oscillates and has a `power` output.
        warnings: Reasons to doubt the regime or the figures, such as too short a run.
        spike_times: Every spike of the whole run, in seconds, `[spikes]`.
        traces: The columns of `to_frame()`, each `[rows]`.
        period: The seconds after which the spikes repeat, such as a whole burst's; None if they do not.
        spikes_per_period: How many spikes that period holds.
        interval_scatter: Where there is no period, the standard deviation of the intervals over their mean.
        devices: For each device of a circuit that can spike, its `regime`, `frequency`, `spike_count` and
            `phase`. The phase is in cycles after the first device's spike, or None unless they are locked.
        device_spike_times: The spike times of those devices, in seconds.
    """

    profile: Profile
    duration: float
    regime: str
    frequency: float
    amplitude: float
    energy_per_spike: float | None
    warnings: tuple[str, ...]
    spike_times: np.ndarray
    traces: dict[str, np.ndarray]
    period: float | None = None
    spikes_per_period: int | None = None
    interval_scatter: float | None = None
    devices: dict[str, dict[str, Any]] = field(default_factory=dict)
    device_spike_times: dict[str, np.ndarray] = field(default_factory=dict)

    def to_frame(self) -> pd.DataFrame:
        """Return the waveforms in SI: a column for `time`, the drive, and each state and output.

        The rows are the solver's own steps, so they are not evenly spaced. An event's time stands twice, with
        the values before it and after it.
        """
        import pandas as pd

        return pd.DataFrame(self.traces)

    def summary(self) -> dict[str, Any]:
        figures = {name: getattr(self, name) for name in ("regime", *FIGURES)}
        figures |= {"devices": self.devices} if self.profile.model.circuit else {}
        return figures | {"spike_count": len(self.spike_times), "warnings": list(self.warnings)}

    def __repr__(self) -> str:
        count = len(self.spike_times)
        figures = [
            self.regime,
            f"{count:,} spike{'s' * (count != 1)} in {format_quantity(self.duration, 's')}",
        ]
        if self.frequency:
            figures[0] += f" at {format_quantity(self.frequency, 'Hz')}"
            figures.append(
                f"{format_quantity(self.amplitude, self.profile.model.amplitude_unit)} peak to peak"
            )
        return f"Simulation({self.profile.name}: {', '.join(figures)})"


def simulate_from(profile: Profile, settings: Field) -> Simulation:
    """`simulate`, for arguments that know their place in a file."""
    given = with_defaults(simulate, settings).get
    profile = on_source(profile, given("drive"))
    model = profile.model
    seconds, accuracy = (
        given("duration").quantity("s", positive=True),
        read_tolerance(given("tolerance")),
    )
    source = drive_of(profile, given("drive"), seconds)
    if (given("noise").value is None) != (given("noise_interval").value is None):
        raise settings.error("noise has a size and a bandwidth. Give both noise and noise_interval.")
    if given("noise").value is not None:
        deviation = given("noise").quantity(
            "delta_K" if model.input_unit == "K" else model.input_unit, positive=True
        )
        interval = given("noise_interval").quantity("s", positive=True)
        source = source.with_noise(deviation, interval, seconds, given("seed").integer(least=0))

    with Field(None, f"profile {profile.name!r}").blame():
        solution = solver_of(model).one(profile.parameters, source, seconds, accuracy)
    known = {**profile.parameters, **solution.values}
    outputs = {
        name: solution.outputs[name]
        if name in solution.outputs
        else np.broadcast_to(evaluate(model.inline(node), known), solution.time.shape)
        for name, node in model.outputs.items()
    }
    steady = source.steady_from(seconds) is not None
    judged = judge(model, profile.parameters, solution.outcome, seconds, steady)
    found = {name: column.item() for name, column in judged.items()}
    notes = [DOUBTS[found["doubt"]]] if found["doubt"] else []
    if solution.outcome.summaries["stride"] > 1:
        notes.append(
            f"The traces are thinned to {len(solution.time):,} rows; spike times and figures are not."
        )
    for note in notes:
        warn_once(note, key=(note, profile, seconds, source.at(seconds)))
    traces = {"time": solution.time, **solution.values}
    if not model.needs_drive:
        del traces[model.input]
    traces |= {f"output.{name}" if name in traces else name: values for name, values in outputs.items()}
    figures: dict[str, Any] = {name: None if np.isnan(found[name]) else found[name] for name in FIGURES}
    figures["spikes_per_period"] = figures["spikes_per_period"] and int(figures["spikes_per_period"])
    recorded: dict[str, Any] = {
        "warnings": tuple(notes),
        "spike_times": solution.spike_times,
        "traces": traces,
    }
    recorded |= _of_devices(profile, solution.outcome, seconds, source.steady_from(seconds) or 0.0)
    return Simulation(profile, seconds, REGIMES[found["regime"]], **figures, **recorded)


def _of_devices(profile: Profile, outcome: Outcome, duration: float, steady_from: float) -> dict[str, Any]:
    assert outcome.firings
    model, devices, times = profile.model, {}, {}
    rows = judge_members(model, profile.parameters, outcome, duration, steady_from)[0].tolist()
    for name, (regime, frequency, count, phase) in zip(firing_members(model), rows, strict=True):
        devices[name] = {"regime": REGIMES[regime], "frequency": frequency, "spike_count": count}
        devices[name]["phase"] = None if np.isnan(phase) else phase
        times[name] = outcome.firings.latest(0, model.members[name].spike, count)[1]
    return {"devices": devices, "device_spike_times": times}


def read_tolerance(given: Field) -> float:
    if not 1e-13 <= given.quantity("1") <= 1e-4:
        raise given.wrong("a number from 1e-13 to 1e-4")
    return given.quantity("1")
