"""The test kit for plugin authors: the real engine, on a virtual clock, with faults to inject.

Start with `kit`, which returns the `handles` that tests use. `contract` and `faults` check the
numbered `rules`, each in a `scenario`. The `harness` runs the engine, `interceptor` and `http`
inject faults into it, and `tracker` finds leaked objects. `stand_ins` replaces types in a test of a
template. Only `internals` imports the core.

`__init__.pyi` lists the public names. Each is imported on first use, because every pytest run
loads this package for its fixtures.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
