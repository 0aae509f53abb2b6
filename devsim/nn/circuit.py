"""Networks that were saved whole with `torch.save` look for this class here."""

from devsim.nn.parameters import NeuronParameters as Circuit

__all__ = ["Circuit"]
