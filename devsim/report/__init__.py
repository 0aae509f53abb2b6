"""Figures and HTML, made from a run folder alone, or from an instrument's file."""
