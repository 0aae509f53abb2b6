"""Draw device-to-device values around a nominal one."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from devsim.config.field import Field
from devsim.errors import DevsimError, warn_once
from devsim.physics.model import Model

MAX_DRAWS = 100
Correlations = Mapping[tuple[str, str], float]  # each pair once


def read_share(field: Field) -> float:
    share = field.quantity("1")
    if not 0 <= share <= 1:
        raise field.wrong("a share from 0 % to 100 %, such as '5 %'")
    return share


def read_correlations(section: Field, names: Collection[str]) -> dict[tuple[str, str], float]:
    found: dict[tuple[str, str], float] = {}
    for first, row in section.mapping(names).items():
        for second, entry in row.mapping(names).items():
            if first == second or (second, first) in found:
                raise entry.error("name each pair of two parameters once.")
            found[first, second] = entry.quantity("1")
            if abs(found[first, second]) > 1:
                raise entry.wrong("a correlation from -1 to 1")
    if found and not is_correlation(_matrix_of(found, list({name for pair in found for name in pair}))):
        raise section.error(
            "these contradict one another. Write weaker ones, or add the pairs that are missing."
        )
    return found


def _matrix_of(correlations: Correlations, names: list[str]) -> np.ndarray:
    half = np.array([[correlations.get((a, b), 0.0) for b in names] for a in names])
    return half + half.T + np.eye(len(names))


def is_correlation(matrix: np.ndarray) -> bool:
    """To within what rounding to a few digits does."""
    return bool(np.allclose(matrix, matrix.T, atol=1e-3) and np.linalg.eigvalsh(matrix)[0] > -1e-3)


def correlation_root(matrix: np.ndarray) -> np.ndarray:
    """Return the symmetric root, which a singular matrix has too, and which is the same on every machine."""
    sizes, directions = np.linalg.eigh(matrix)
    return directions * np.sqrt(np.maximum(sizes, 0)) @ directions.T


def correlated(independent: dict[str, np.ndarray], correlations: Correlations) -> dict[str, np.ndarray]:
    """Mix standard normal values so that they have these correlations. Other names keep theirs."""
    names = [name for name in independent if any(name in pair for pair in correlations)]
    if len(names) < 2:
        return independent
    mixed = np.tensordot(
        correlation_root(_matrix_of(correlations, names)), [independent[n] for n in names], 1
    )
    return independent | dict(zip(names, mixed, strict=True))


def deviates(name: str, seed: int, shape: int | tuple[int, ...]) -> np.ndarray:
    """Return standard normal values. Each name has its own stream, so adding a spread moves no other."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())]).standard_normal(shape)


def scattered(nominal: Any, share: float, z: np.ndarray) -> np.ndarray:
    """Return values of mean `nominal` and standard deviation `share` of it: log-normal if it is positive."""
    sigma = np.sqrt(np.log1p(share**2))
    return nominal * np.where(np.greater(nominal, 0), np.exp(sigma * z - sigma**2 / 2), 1 + share * z)


def drawn_devices(
    model: Model,
    nominal: Mapping[str, Any],
    spread: Mapping[str, float],
    seed: int,
    shape: tuple[int, ...],
    correlations: Correlations | None = None,
) -> dict[str, np.ndarray]:
    """Return values of `shape` for each name in `spread`. A device that the model forbids is drawn again."""
    drawn = {name: np.zeros(shape) for name in spread}
    invalid = np.ones(shape, bool)
    for attempt in range(MAX_DRAWS):
        z = correlated({n: deviates(f"{n} {attempt}", seed, shape) for n in spread}, correlations or {})
        for name, share in spread.items():
            drawn[name] = np.where(invalid, scattered(nominal[name], share, z[name]), drawn[name])
        invalid = np.broadcast_to(model.first_broken({**nominal, **drawn}), shape) >= 0
        if not invalid.any():
            return drawn
        if attempt == 0 and invalid.mean() > 0.05 and invalid.size > 100:
            warn_once(
                f"model {model.name!r}: over 5 % of the devices drawn from this spread break its requirements. They "
                "are drawn again, which narrows the spread."
            )
    raise DevsimError(
        f"model {model.name!r}: hardly any device drawn from this spread is valid. Write a smaller one."
    )
