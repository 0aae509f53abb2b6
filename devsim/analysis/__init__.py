"""One device: simulate it, and find its regime, its range of drives and its time step."""
