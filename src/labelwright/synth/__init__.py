"""Render pages whose word and field boxes are exact, and wear them as scanners and faxes do.

The names in `__init__.pyi` load on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
