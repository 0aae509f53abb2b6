"""Each kind of measurement, set beside what the model gives for it."""
