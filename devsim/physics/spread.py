"""Draw device-to-device values around a nominal one."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from devsim.config.field import Field
from devsim.errors import DevsimError, warn_once
from devsim.physics.model import Model

_MAX_DRAWS = 100


def read_share(field: Field) -> float:
    share = field.quantity("1")
    if not 0 <= share <= 1:
        raise field.wrong("a share from 0 % to 100 %, such as '5 %'")
    return share


def deviates(name: str, seed: int, shape: int | tuple[int, ...]) -> np.ndarray:
    """Return standard normal values. Each name has its own stream, so adding a spread moves no other."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())]).standard_normal(shape)


def scattered(nominal: Any, share: float, z: np.ndarray) -> np.ndarray:
    """Return values of mean `nominal` and standard deviation `share` of it: log-normal if it is positive."""
    sigma = np.sqrt(np.log1p(share**2))
    return nominal * np.where(np.greater(nominal, 0), np.exp(sigma * z - sigma**2 / 2), 1 + share * z)


def drawn_devices(
    model: Model, nominal: Mapping[str, Any], spread: Mapping[str, float], seed: int, shape: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """Return values of `shape` for each name in `spread`. A device that the model forbids is drawn again."""
    drawn = {name: np.zeros(shape) for name in spread}
    invalid = np.ones(shape, bool)
    for attempt in range(_MAX_DRAWS):
        for name, share in spread.items():
            z = deviates(f"{name} {attempt}", seed, shape)
            drawn[name] = np.where(invalid, scattered(nominal[name], share, z), drawn[name])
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
