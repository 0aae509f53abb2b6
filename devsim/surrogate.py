"""Surrogate gradients: smooth steps whose slope stands in for a spike's in training.

A spike is a step function of the voltage, so its true slope is 0 almost everywhere, and nothing would learn.
A surrogate changes only the gradient, never the spikes. Each is a function of x = `alpha` (v − V_th) / `scale`,
and takes these two arguments:

- `alpha`, by default 2, is the steepness, a plain number.
- `scale` has the unit of the spike condition, as in `"1 V"` or a number in SI. By default it is the neuron's
  distance from firing when at rest.
"""

from devsim.nn.surrogate import ATan, Custom, FastSigmoid, Sigmoid, Triangle

__all__ = ["ATan", "Custom", "FastSigmoid", "Sigmoid", "Triangle"]
