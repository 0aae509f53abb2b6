"""Encoders, which turn static values `[B, ...]` into an input over T time steps, `[T, B, ...]`."""

from devsim.nn.encode import Direct, Latency, Poisson

__all__ = ["Direct", "Latency", "Poisson"]
