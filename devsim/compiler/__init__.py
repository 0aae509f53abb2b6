"""From a model to its fixed step, that step's adjoint, and source text for both."""
