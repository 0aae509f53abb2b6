"""The trainer, its hooks and the monitor."""
