"""Units, YAML files, models and profiles: parsed and checked."""
