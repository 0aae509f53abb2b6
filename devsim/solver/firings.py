"""When some of a model's events fired."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

KEPT_FIRINGS = 256  # of each event, in a sweep


@dataclass(frozen=True)
class Firings:
    events: tuple[str, ...]
    counts: np.ndarray  # [runs, events]
    ring: np.ndarray  # [runs, events, room] in seconds; firing number n stands in place n % room

    def latest(self, run: int, event: str, most: int = KEPT_FIRINGS) -> tuple[int, np.ndarray]:
        """Return how often it fired, and its latest times in order."""
        column, room = self.events.index(event), self.ring.shape[2]
        count = int(self.counts[run, column])
        return count, self.ring[run, column, np.arange(max(count - min(most, room), 0), count) % room]
