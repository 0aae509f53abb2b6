"""Data sets, and streams of tasks made from them."""

from devsim.data.datasets import as_task, load
from devsim.data.tasks import Samples, Task, permuted, split

__all__ = ["Samples", "Task", "as_task", "load", "permuted", "split"]
