"""Figures and HTML, made from a run folder alone."""
