"""Train a network of devices on a stream of tasks, as an experiment file says."""
