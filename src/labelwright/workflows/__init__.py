"""The verbs: a module or a package each, and the steps that they share.

The names in `__init__.pyi` load on first use, so that a command imports only its own verb.
"""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
