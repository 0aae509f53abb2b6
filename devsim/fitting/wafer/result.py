"""What fitting each file alone returns."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from devsim.errors import DevsimError, warn_once
from devsim.fitting.wafer.files import WaferFile
from devsim.fitting.wafer.outcome import UNREADABLE, Outcome
from devsim.fitting.wafer.profile import wafer_profile
from devsim.fitting.wafer.table import STATUSES, UNMATCHED, WORKING, column_of, fits_table
from devsim.fitting.wafer.variance import Spread, components, correlations_of
from devsim.physics.profile import Profile, load_profile
from devsim.showable import Showable

_Z = 1.959964


@dataclass(frozen=True, eq=False, repr=False)
class WaferFit(Showable):
    """What `devsim.fit` returns with `each`: many files, each fitted alone. All values are in SI.

    Attributes:
        profile: A typical device, with the spread between devices.
        verdict: "good" if that of every working file is, and else "poor".
        error: The rms of the working files' errors. 0.03 is 3 %.
        spread: For each determined parameter, the threshold and the like: the `mean`, and the standard
            deviations between `devices` and between `cycles`. The names are columns of `to_frame()`.
        undetermined: The parameters that most files do not settle.
        warnings: What deserves a second look, in sentences.
        correlations: Between the devices' values, by both names.
        ranking: The models that were tried on a few of the files, best first.
    """

    verdict: str
    error: float
    spread: dict[str, Spread]
    undetermined: list[str]
    warnings: list[str]
    profile: Profile
    correlations: dict[str, dict[str, float]]
    ranking: list[dict[str, Any]]
    _table: pd.DataFrame
    _units: dict[str, str]
    _outcomes: list[Outcome]

    def __repr__(self) -> str:
        files = f"{(self._table.status == WORKING).sum():,} of {len(self._table):,} files work"
        return f"WaferFit({self.profile.name}: {files}, {self.verdict}, error {100 * self.error:.3g} %)"

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each file, as in fits.csv."""
        table = self._table.copy()
        table.attrs["units"] = dict(self._units)
        return table

    def curves(self) -> pd.DataFrame:
        """Return each file's first series, thinned, beside its model's. `source` is a row of `to_frame()`."""
        frames = [
            pd.DataFrame({"source": k} | each.curve) for k, each in enumerate(self._outcomes) if each.curve
        ]
        return pd.concat([frame.astype(float) for frame in frames], ignore_index=True).astype({"source": int})

    def summary(self) -> dict[str, Any]:
        table = self._table
        read = table[table.status != UNREADABLE]
        works = read.status.isin((WORKING, UNMATCHED))  # a fault of the model is none of the device
        devices = works.groupby(read.group if table.group.notna().any() else read.file).all()
        example = self._outcomes[int(np.argmax(table.status == WORKING))].file
        return {
            "verdict": self.verdict,
            "error": self.error,
            "model": self.profile.name.removesuffix("_fit"),
            "ranking": self.ranking,
            "counts": {"files": len(table)} | {s: int((table.status == s).sum()) for s in STATUSES},
            "devices": {"count": len(devices), "working": int(devices.sum())},
            "yield": float(devices.mean()),
            "spread": {name: vars(spread) for name, spread in self.spread.items()},
            "threshold_noise": self.profile.threshold_noise,
            "correlations": self.correlations,
            "undetermined": self.undetermined,
            "warnings": self.warnings,
            "units": self._units,
            "series": example["series"][0],
        }


def wafer_fit(
    files: list[WaferFile],
    outcomes: list[Outcome],
    leader: Outcome,
    ranking: list[dict[str, Any]],
    grouped: bool,
) -> WaferFit:
    table, start = fits_table(files, outcomes, leader), load_profile(leader.profile)
    works = table.status == WORKING
    used = table[works & table.group.notna()] if grouped else table[works]
    if used.empty:
        raise DevsimError(f"no file of a device could be fitted. {table.file[0]}: {table.note[0]}")
    devices, fits = used.group if grouped else used.file, {k: outcomes[k].fit for k in used.index}
    units = {name: estimate["unit"] for name, estimate in leader.fit["parameters"].items()}
    fitted = pd.DataFrame({name: used[column_of(name)] for name in units})
    errors = pd.DataFrame(
        {name: [_standard_error(fit, name) for fit in fits.values()] for name in units}, used.index
    )
    known = fitted.where(errors.notna()).loc[:, errors.notna().mean() > 0.5]
    parameters = {
        name: _with_own_cycles(components(found, devices, errors[name].dropna(), units[name]), name, fits)
        for name in known
        if len(found := known[name].dropna())
    }
    figure_units = _figure_units(leader, used)
    figures = {
        key: components(found, devices, 0 * found, unit)
        for key, unit in figure_units.items()
        if len(found := used[key].dropna().astype(float))
    }
    correlations = correlations_of(known.groupby(devices).mean())
    verdict = "good" if (used.verdict == "good").all() else "poor"
    about = {"verdict": verdict, "fits": len(used), "devices": int(devices.nunique())}
    profile, doubts = wafer_profile(start, fitted, parameters, figures.get("threshold"), correlations, about)
    undetermined = [name for name in units if name not in parameters]
    warnings = _warnings(table, used, grouped, undetermined) + doubts + _shared_warnings(fits)
    for warning in warnings:
        warn_once(warning, key=(warning, profile))
    return WaferFit(
        verdict=verdict,
        error=float(np.sqrt((used.error**2).mean())),
        spread=figures | {column_of(name): spread for name, spread in parameters.items()},
        undetermined=undetermined,
        warnings=warnings,
        profile=profile,
        correlations=correlations.to_dict() if devices.nunique() > 3 else {},
        ranking=ranking,
        _table=table,
        _units=figure_units | {column_of(name): unit for name, unit in units.items()},
        _outcomes=outcomes,
    )


def _standard_error(fit: dict[str, Any], name: str) -> float:
    """NaN where the file does not determine it.

    A poor fit's interval is mostly the model's own error, which all files share and which so makes no scatter.
    """
    found = fit["parameters"].get(name)
    if not found or name in fit["undetermined"] or None in (found["low"], found["high"]):
        return math.nan
    return (found["high"] - found["low"]) / (2 * _Z) if fit["verdict"] == "good" else 0.0


def _with_own_cycles(spread: Spread, name: str, fits: dict[int, dict[str, Any]]) -> Spread:
    """Add the scatter that files of several cycles show within themselves."""
    own = [
        fit["spread"][name] * fit["parameters"][name]["value"]
        for fit in fits.values()
        if name in fit["spread"]
    ]
    return (
        replace(spread, cycles=math.hypot(spread.cycles or 0, *np.divide(own, len(own) ** 0.5)))
        if own
        else spread
    )


def _figure_units(leader: Outcome, table: pd.DataFrame) -> dict[str, str]:
    signal = leader.file["series"][0]["unit"]
    units = {"threshold": "V", "hold": "V", "frequency": "Hz", "amplitude": signal, "mean": signal}
    return {key: unit for key, unit in units.items() if key in table and table[key].notna().any()}


def _warnings(table: pd.DataFrame, used: pd.DataFrame, grouped: bool, undetermined: list[str]) -> list[str]:
    warnings, works = [], table.status == WORKING
    if not works.all():
        warnings.append(
            f"{(~works).sum():,} of {len(table):,} files are left out of the spread; their notes say why."
        )
    if strays := works.sum() - len(used):
        warnings.append(
            f"The group's pattern is not in the names of {strays:,} files, which are left out of the spread."
        )
    if grouped and used.group.is_unique:
        warnings.append(
            "No device has two files, so the spread between devices includes that between cycles."
        )
    if grouped and used.group.nunique() == 1:
        warnings.append("All files are of one device, so they show no spread between devices.")
    if undetermined:
        warnings.append(
            f"Most files do not determine {', '.join(undetermined)}. The profile has the median there, and no spread."
        )
    return warnings


def _shared_warnings(fits: dict[int, dict[str, Any]]) -> list[str]:
    """Return what the fits of most files warn of in the same words, such as a unit that was assumed."""
    counts = Counter(
        warning.removeprefix(f"{fit['files'][0]['name']}: ")
        for fit in fits.values()
        for warning in fit["warnings"]
        if warning not in fit["causes"] and not any(name in warning for name in fit["undetermined"])
    )
    return [f"In {count:,} files: {text}" for text, count in counts.items() if count > max(len(fits) / 2, 1)]
