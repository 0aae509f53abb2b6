"""Draw device-to-device values around a nominal one."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from devsim.physics.field import Field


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
