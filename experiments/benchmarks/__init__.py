"""Benchmarks beside other simulators. Run them with `make bench`."""
