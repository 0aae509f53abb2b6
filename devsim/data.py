"""Data sets, and streams of tasks made from them."""

from devsim.learn.data import load
from devsim.learn.tasks import Samples, Task, permuted, split

__all__ = ["Samples", "Task", "load", "permuted", "split"]
