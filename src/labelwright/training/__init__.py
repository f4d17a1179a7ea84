"""Datasets, losses and a small detector that never train on an unknown as background.

The names in `__init__.pyi` load on first use, so that `settings` does not import torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
