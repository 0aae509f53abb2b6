"""Models, devices, circuits and profiles: parse, check and compose."""
