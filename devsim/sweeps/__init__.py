"""Many devices: grids of values, and one resumable map over threads, a cluster or the GPU."""
