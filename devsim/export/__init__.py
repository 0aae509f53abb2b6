"""Write devices and networks for other tools. SPICE and Verilog-A need no torch."""
