"""Compare what a run stored with what it gives today."""

import json
from pathlib import Path


def record(folder):
    return json.loads(Path(folder, "run.json").read_text("utf-8"))


def within(old, new):
    """Is everything in `old` still in `new`?"""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(
            key in new and within(value, new[key]) for key, value in old.items()
        )
    return old == new
