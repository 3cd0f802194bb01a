"""The test kit for plugin authors: the real engine, on a virtual clock, with faults to inject.

`__init__.pyi` lists the public names. Each is imported on first use, because every pytest run
loads this package for its fixtures.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
