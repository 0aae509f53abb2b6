"""How a run says how far it is."""

from __future__ import annotations


class Progress:
    """Shows nothing; the command line puts a bar in its place."""

    def start(self, total: int) -> None:
        """Note how many steps the whole run has."""

    def advance(self, label: str, steps: int) -> None:
        """Note what is being done, and that `steps` more are finished."""
