"""Data, tasks, the trainer and its hooks."""
