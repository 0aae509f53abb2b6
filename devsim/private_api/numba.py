"""The private parts of Numba."""

from numba.core import cgutils

__all__ = ["cgutils"]
