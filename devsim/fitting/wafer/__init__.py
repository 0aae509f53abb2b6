"""Many files, each fitted alone, and how their devices differ."""
