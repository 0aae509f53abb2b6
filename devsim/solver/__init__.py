"""Accurate integration with located events, in float64 and without PyTorch."""
