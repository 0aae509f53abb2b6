"""Experiments that learn without labels, by STDP."""
