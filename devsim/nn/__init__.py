"""PyTorch layers of device neurons, and what goes around them."""
