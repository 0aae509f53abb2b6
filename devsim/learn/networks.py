"""Networks that were saved whole with `torch.save` look for this class here."""

from devsim.nn.multi_head import MultiHead

__all__ = ["MultiHead"]
