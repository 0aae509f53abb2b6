"""The one error and the one warning that devsim gives its users."""

from __future__ import annotations

import difflib
import inspect
import warnings
from collections.abc import Hashable, Iterable
from numbers import Integral


class DevsimError(ValueError):
    """Bad input. The message says where, what came and what to write."""


class DevsimWarning(UserWarning):
    """The work goes on, but its result deserves a second look."""


_warned: set[Hashable] = set()
_WITHIN = ("devsim", "numpy", "contextlib")  # the last two as the decorators of devsim's functions


def warn_once(message: str, key: Hashable = None) -> None:
    """Warn the first time that `key` (by default the message) comes up in this process."""
    key = message if key is None else key
    if key not in _warned:
        _warned.add(key)
        warnings.warn(message, DevsimWarning, stacklevel=_users_level())


def _users_level() -> int:
    """Return the stack level of the nearest call from outside devsim, so that a warning shows the user's line."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _WITHIN:
        frame, level = frame.f_back, level + 1
    return level


def quote(value: object, limit: int = 80) -> str:
    """Return a user's value as it should stand in a message: escaped and of bounded length."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def suggest(given: object, options: Iterable[str]) -> str:
    """Return the sentence that lists what may be written, led by the nearest match."""
    names = list(options)
    by_lower_case = {name.lower(): name for name in names}
    if not names:
        return "Nothing may be written here."
    near = difflib.get_close_matches(str(given).lower()[:80], by_lower_case, n=1)
    lead = f"Did you mean {by_lower_case[near[0]]!r}? " if near else ""
    return f"{lead}Write one of: {', '.join(names)}."


def check_choice(where: str, given: object, options: Iterable[str]) -> None:
    """Refuse an argument that is not one of `options`."""
    names = list(options)
    if not isinstance(given, str) or given not in names:
        raise DevsimError(f"{where}: got {quote(given)}. {suggest(given, names)}")


def check_count(where: str, given: object) -> int:
    """Return an argument that must be a whole number of at least 1."""
    if isinstance(given, bool) or not isinstance(given, Integral) or int(given) < 1:
        raise DevsimError(f"{where}: got {quote(given)}. Write a whole number of at least 1.")
    return int(given)
