"""Tasks and hooks that were saved with `torch.save` look for these classes here."""

from devsim.data.tasks import Samples, Task

__all__ = ["Samples", "Task"]
