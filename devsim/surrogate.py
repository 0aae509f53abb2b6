"""Surrogate gradients for spikes."""

from devsim.nn.surrogate import ATan, Custom, FastSigmoid, Sigmoid, Triangle

__all__ = ["ATan", "Custom", "FastSigmoid", "Sigmoid", "Triangle"]
