"""Models and profiles: parse and check."""
