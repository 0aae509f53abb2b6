"""Encoders, from static values to an input over time."""

from devsim.nn.encode import Direct, Latency, Poisson

__all__ = ["Direct", "Latency", "Poisson"]
