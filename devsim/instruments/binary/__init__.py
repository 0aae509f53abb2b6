"""Files of arrays. Each format lists its variables, and `tables` makes a table of those that belong together."""
