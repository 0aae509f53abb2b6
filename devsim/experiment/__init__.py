"""Carry out an experiment file."""
