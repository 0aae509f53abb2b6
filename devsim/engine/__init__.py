"""Run a program over time. `scan` is the one seam; the backends stand behind it."""
