"""What is read off a measurement before any fit: loops, cycles and noise."""
