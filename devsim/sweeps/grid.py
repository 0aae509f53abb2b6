"""What a sweep is to do: its points, numbered so that any stretch of them can be made on its own."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from devsim.analysis.simulate import read_tolerance
from devsim.analysis.source import drive_of, on_source
from devsim.config.field import Field
from devsim.config.options import with_defaults
from devsim.config.ranges import MAX_POINTS, read_values
from devsim.physics.bench import bench_parameters
from devsim.physics.profile import Profile
from devsim.physics.spread import correlated, deviates, read_share, scattered
from devsim.solver.drive import UNIT_DRIVE, Drive
from devsim.sweeps.commands import sweep


@dataclass(frozen=True)
class SweepGrid:
    """Values are in SI. A point's drive is `waveform` times the value named `gain`."""

    profile: Profile
    nominal: dict[str, float]  # the parameters and the gain
    units: dict[str, str]
    axes: dict[str, np.ndarray]
    waveform: Drive
    gain: str  # "drive" for a constant, "drive_factor" for any other form
    duration: float
    tolerance: float
    samples: int  # devices drawn at each grid point; 0 for the nominal one
    spread: dict[str, float]
    seed: int
    backend: str
    uncertain: dict[str, np.ndarray] = field(default_factory=dict)  # each sample's, from a fit's covariance

    @property
    def drawn(self) -> list[str]:
        return list({**self.uncertain, **self.spread})

    @property
    def shape(self) -> tuple[int, ...]:
        return (*map(len, self.axes.values()), max(self.samples, 1))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @functools.cached_property
    def _deviates(self) -> dict[str, np.ndarray]:
        independent = {name: deviates(name, self.seed, self.samples) for name in self.spread}
        return correlated(independent, {} if self.uncertain else self.profile.correlations)

    def parts(self, count: int = 48) -> list[range]:
        length = 1 << 18 if self.backend == "gpu" else min(4096, math.ceil(self.size / count))
        return [range(start, min(start + length, self.size)) for start in range(0, self.size, length)]

    def coordinates(self, points: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return each axis's value at these points, and their sample numbers."""
        *places, sample = np.unravel_index(points, self.shape)
        return {name: axis[at] for (name, axis), at in zip(self.axes.items(), places, strict=True)}, sample

    def values(self, points: np.ndarray) -> dict[str, Any]:
        """Return the parameters and the gain at these points; a number where all are alike."""
        on_grid, sample = self.coordinates(points)
        values: dict[str, Any] = self.nominal | on_grid
        values |= {name: drawn[sample] for name, drawn in self.uncertain.items()}
        for name, share in self.spread.items():
            values[name] = scattered(values[name], share, self._deviates[name][sample])
        values[self.gain] = np.broadcast_to(values[self.gain], points.shape)
        return values


def _with_varied_parts(profile: Profile, vary: Field) -> Profile:
    """Put on a device's bench whatever is varied and not yet there."""
    absent = {
        name: replace(entry, value=float(read_values(entry, parameter.unit).max()))
        for name, parameter in (
            bench_parameters(profile.model.device) if profile.model.device else {}
        ).items()
        if (entry := vary.get(name)).value is not None and not profile.parameters.get(name)
    }
    return profile.changed(replace(vary, value=absent)) if absent else profile


def _uncertain_values(
    profile: Profile, asked: Field, varied: Collection[str], samples: int, seed: int
) -> dict[str, np.ndarray]:
    """What is varied takes the grid's values, and the rest keep their own errors."""
    if asked.value is None or not asked.flag():
        return {}
    if profile.covariance is None:
        raise asked.error(
            f"the profile {profile.name!r} has no covariance. Sweep the profile.yaml that 'devsim fit' writes, "
            "or give a spread."
        )
    if not samples:
        raise asked.error("it needs the number of draws. Give samples, such as 200.")
    if not (names := [name for name in profile.covariance.matrix if name not in varied]):
        raise asked.error("every fitted parameter is set, varied or undetermined, so none is left to draw.")
    with asked.blame():
        drawn = profile.covariance.draw(profile.model, profile.parameters, seed, samples)
    return {name: drawn[name] for name in names}


def read_grid(profile: Profile, settings: Field) -> SweepGrid:
    given = with_defaults(sweep, settings).get
    profile = on_source(
        _with_varied_parts(profile, given("vary")), given("drive"), given("vary").get("drive")
    )
    model = profile.model
    duration = given("duration").quantity("s", positive=True)
    waveform, gain, level = UNIT_DRIVE, "drive", math.nan
    if "drive" in given("vary").mapping():
        if not model.needs_drive:
            raise given("vary").error("the circuit has no input. Vary a source by its name.")
        if given("drive").value is not None:
            raise given("drive").error("it is also varied. Keep one; to scale a waveform, vary drive_factor.")
    elif given("drive").value is None and model.needs_drive:
        raise given("drive").error("it is missing. Give a drive, such as 5V, or vary it.")
    elif (source := drive_of(profile, given("drive"), duration)).is_constant:
        level = source.at(0)
    else:
        waveform, gain, level = source, "drive_factor", 1.0
    if gain in model.parameters:
        raise settings.error(
            f"the model has a parameter named {gain!r}, as sweeps name the drive. Rename it."
        )
    units = {name: parameter.unit for name, parameter in model.parameters.items()}
    units[gain] = model.input_unit if gain == "drive" else "1"
    axes = {name: read_values(entry, units[name]) for name, entry in given("vary").mapping(units).items()}

    added = {name: read_share(entry) for name, entry in given("spread").mapping(units).items()}
    samples = 0 if given("samples").value is None else given("samples").integer(most=MAX_POINTS)
    seed = given("seed").integer(least=0)
    uncertain = _uncertain_values(profile, given("uncertainty"), axes, samples, seed)
    own = {} if uncertain else profile.spread
    spread = {name: share for name, share in {**own, **added}.items() if share and samples}
    if added and not samples:
        raise given("samples").error(
            "a spread needs the number of devices to draw. Give samples, such as 1000."
        )
    if samples and not (added or own or uncertain):
        other = ", or add --uncertainty to draw from the fit's errors" if profile.covariance else ""
        raise given("samples").error(
            f"the profile has no spread to draw from. Give one, such as V_th=5%{other}."
        )
    if not axes and not samples:
        raise given("vary").error("nothing is varied. Write such as drive=2V:12V:100, or give samples.")
    grid = SweepGrid(
        profile=profile,
        nominal={**profile.parameters, gain: level},
        units=units,
        axes=axes,
        waveform=waveform,
        gain=gain,
        duration=duration,
        tolerance=read_tolerance(given("tolerance")),
        samples=samples,
        spread=spread,
        seed=seed,
        backend=given("backend").choice(("cpu", "gpu")),
        uncertain=uncertain,
    )
    if grid.size > MAX_POINTS:
        raise given("vary").error(f"that makes {grid.size:,} points. Write {MAX_POINTS:,} at most.")
    return grid
