"""The one search for a range of drives: where a device fires, or where it oscillates.

The caller says how a drive is judged: by the equations' fixed points, by fixed steps or by the accurate solver.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

TOO_WEAK, WITHIN, TOO_STRONG = -1, 0, 1
LADDER = np.geomspace(1e-18, 1e6, 24 * 16 + 1)  # spans any drive in SI

# (device numbers [n], drives [n, m]) to one of the three verdicts for each drive
Judge = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class DriveRange:
    """Sizes of drives in SI, one for each device. `first` and `last` lie within; the other two just outside."""

    weak: np.ndarray  # 0 if no drive was too weak
    first: np.ndarray
    last: np.ndarray
    strong: np.ndarray  # infinite if none was too strong

    @property
    def found(self) -> np.ndarray:
        return np.isfinite(self.first)


def find_range(
    judge: Judge, ladder: np.ndarray, rounds: int, points: int = 1, narrowest: float = 0.0, edges: bool = True
) -> DriveRange:
    """Try the positive drives of `ladder` [devices, m]; then, `rounds` times, `points` more in each open gap.

    A gap is closed once it is `narrowest` of the drive. Without `edges`, one drive within the range is enough.
    """
    devices = np.arange(len(ladder))
    weak, first, last, strong = (np.full(len(ladder), start) for start in (0.0, np.inf, 0.0, np.inf))
    found = DriveRange(weak, first, last, strong)

    def note(rows: np.ndarray, drives: np.ndarray) -> None:
        verdicts = np.broadcast_to(judge(rows, drives), drives.shape)
        np.minimum.at(first, rows, drives.min(1, initial=np.inf, where=verdicts == WITHIN))
        np.maximum.at(last, rows, drives.max(1, initial=0, where=verdicts == WITHIN))
        below = (verdicts == TOO_WEAK) & (drives < first[rows, None])
        above = (verdicts == TOO_STRONG) & (drives > last[rows, None])
        np.maximum.at(weak, rows, drives.max(1, initial=0, where=below))
        np.minimum.at(strong, rows, drives.min(1, initial=np.inf, where=above))

    note(devices, ladder)
    for _ in range(rounds):
        ceiling = np.where(np.isinf(strong), 3 * weak, strong)  # so that a single point doubles the drive
        low, high = np.append(weak, last), np.append(np.where(found.found, first, ceiling), strong)
        wanted = np.append(~found.found | edges, found.found & np.isfinite(strong) & edges)
        if not (gaps := wanted & (high > low * (1 + narrowest))).any():
            break
        note(np.tile(devices, 2)[gaps], np.linspace(low[gaps], high[gaps], points + 2, axis=1)[:, 1:-1])
    return found
