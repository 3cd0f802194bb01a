"""An async, in-process orchestration engine for Heat templates. Start with `Engine`.

`__init__.pyi` lists the public names. Each is imported on first use, to keep start-up quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
