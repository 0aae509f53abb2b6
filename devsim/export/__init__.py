"""Write devices and networks for other tools. SPICE needs no torch."""
