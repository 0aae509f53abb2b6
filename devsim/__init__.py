"""devsim: from a device's equations to a spiking network that learns.

Names load on first use, so that `import devsim` brings in neither PyTorch nor Numba.
"""

import lazy_loader as _lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)  # from __init__.pyi
