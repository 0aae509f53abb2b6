"""Sliders that tune a profile in a notebook, with its curve redrawn as they move."""
