"""Interleaved timing, and targets as ratios."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Target:
    name: str
    value: float
    bound: float
    at_most: bool = False

    @property
    def met(self) -> bool:
        return self.value <= self.bound if self.at_most else self.value >= self.bound


def interleaved(
    cases: Mapping[str, Callable[[], object]], rounds: int = 9, repeats: int = 3, queue: int = 1
) -> dict[str, float]:
    """Return each case's median seconds. Cases take turns, so that a busy spell hits them all.

    A turn starts with an untimed call, which pays for the caches that the case before it left.
    Each sample times `queue` calls in a row.
    """
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds):
        for name, case in cases.items():
            case()
            for _ in range(repeats):
                wait()
                began = time.perf_counter()
                for _ in range(queue):
                    case()
                wait()
                times[name].append((time.perf_counter() - began) / queue)
    return {name: statistics.median(found) for name, found in times.items()}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, ready for the docs."""
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
