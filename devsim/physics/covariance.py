"""How well a profile's values are known, and draws of the values that they might have."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from devsim.config.field import Field
from devsim.errors import DevsimError
from devsim.physics.model import Model
from devsim.physics.spread import MAX_DRAWS, correlation_root, deviates, is_correlation


@dataclass(frozen=True)
class Covariance:
    """Of the natural logarithm for the parameters in `logarithmic`, and of the value in SI for the others."""

    matrix: Mapping[str, tuple[float, ...]]  # a row for each parameter
    logarithmic: tuple[str, ...] = ()
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # that the fit kept to, in SI
    held: tuple[str, ...] = ()  # left open by the data; the matrix holds for their values in the profile

    @classmethod
    def of(cls, names: list[str], matrix: np.ndarray, **others: Any) -> Covariance:
        rows = ((matrix + matrix.T) / 2).tolist()
        return cls(dict(zip(names, map(tuple, rows), strict=True)), **others)

    def without(self, names: Collection[str]) -> Covariance:
        """Return the marginal: a value that is chosen anew says nothing about the others."""
        kept = [k for k, name in enumerate(self.matrix) if name not in names]
        return replace(
            self,
            matrix={n: tuple(row[k] for k in kept) for n, row in self.matrix.items() if n not in names},
            logarithmic=tuple(name for name in self.logarithmic if name not in names),
            bounds={name: ends for name, ends in self.bounds.items() if name not in names},
            held=tuple(name for name in self.held if name not in names),
        )

    def to_dict(self) -> dict[str, Any]:
        bounds = {n: [end if math.isfinite(end) else None for end in ends] for n, ends in self.bounds.items()}
        optional = {"logarithmic": list(self.logarithmic), "bounds": bounds, "held": list(self.held)}
        matrix = {name: list(row) for name, row in self.matrix.items()}
        return {"matrix": matrix} | {key: value for key, value in optional.items() if value}

    def draw(self, model: Model, best: Mapping[str, float], seed: int, count: int) -> dict[str, np.ndarray]:
        """Return `count` values of each parameter. A set that breaks a bound or a requirement is drawn again."""
        errors, correlations = _split(np.array(list(self.matrix.values())))
        factor = errors[:, None] * correlation_root(correlations)
        drawn, invalid = {name: np.zeros(count) for name in self.matrix}, np.ones(count, bool)
        for attempt in range(MAX_DRAWS):
            moves = factor @ [deviates(f"{name} error {attempt}", seed, count) for name in self.matrix]
            for name, move in zip(self.matrix, moves, strict=True):
                new = best[name] * np.exp(move) if name in self.logarithmic else best[name] + move
                drawn[name] = np.where(invalid, new, drawn[name])
            invalid = np.broadcast_to(model.first_broken({**best, **drawn}), count) >= 0
            for name, (low, high) in self.bounds.items():
                invalid |= (drawn[name] < low) | (drawn[name] > high)
            if not invalid.any():
                return drawn
        raise DevsimError(
            "hardly any values drawn from the covariance meet the bounds and the model's requirements. Fit again."
        )


def _split(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the standard errors and the correlations; farads and ohms share no scale."""
    errors = np.sqrt(np.diag(matrix))
    return errors, matrix / errors / errors[:, None]


def read_covariance(section: Field, model: Model, values: Mapping[str, float]) -> Covariance | None:
    if section.value is None:
        return None
    section.mapping(("matrix", "logarithmic", "bounds", "held"), required=("matrix",))
    rows, matrix = section.get("matrix").mapping(model.parameters), {}
    for k, (name, row) in enumerate(rows.items()):
        matrix[name] = tuple(item.quantity("1") for item in row.items())
        if len(matrix[name]) != len(rows) or matrix[name][k] <= 0:
            raise row.wrong(f"{len(rows)} numbers, one for each row, with its own variance above 0")
    if matrix and not is_correlation(_split(np.array(list(matrix.values())))[1]):
        raise section.get("matrix").error(
            "no errors can have this covariance. Write a symmetric matrix without negative eigenvalues."
        )
    logarithmic = tuple(item.choice(matrix) for item in section.get("logarithmic").items())
    for name in (name for name in logarithmic if values[name] <= 0):
        raise section.get("logarithmic").error(
            f"{name} is not above 0, so it has no logarithm. Leave it out."
        )
    bounds = {}
    for name, entry in section.get("bounds").mapping(matrix).items():
        if len(entry.items()) != 2:
            raise entry.wrong("[LOW, HIGH], with null for an open end")
        low, high = (
            far if end.value is None else end.quantity(model.parameters[name].unit)
            for end, far in zip(entry.items(), (-math.inf, math.inf), strict=True)
        )
        bounds[name] = low, high
    held = tuple(item.choice(model.parameters) for item in section.get("held").items())
    return Covariance(matrix, logarithmic, bounds, held)
