"""The test kit for plugin authors: the real engine, on a virtual clock, with faults to inject.

Start with `kit`, which returns the `handles` that tests use. `contract` and `faults` check the
numbered `rules`, each in a `scenario`. The `harness` runs the engine, `interceptor` and `http`
inject faults into it, and `tracker` finds leaked objects. Only `internals` imports the core.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stoker.testing.clock import VirtualClock
    from stoker.testing.handles import Change, ResourceHandle, StackHandle
    from stoker.testing.interceptor import Call
    from stoker.testing.kit import Kit
    from stoker.testing.rules import Report, Rule, Violation
    from stoker.testing.samples import Stored, get_attr, get_resource

# Imported on first use: every pytest run loads this package, for the sake of its fixtures.
_HOMES = {
    "clock": "VirtualClock",
    "handles": "Change ResourceHandle StackHandle",
    "kit": "Kit",
    "interceptor": "Call",
    "rules": "Report Rule Violation",
    "samples": "Stored get_attr get_resource",
}

__all__ = [
    "Call",
    "Change",
    "Kit",
    "Report",
    "ResourceHandle",
    "Rule",
    "StackHandle",
    "Stored",
    "Violation",
    "VirtualClock",
    "get_attr",
    "get_resource",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
