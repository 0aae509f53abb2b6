"""What users write: numbers with units, strict YAML, ranges and options."""
