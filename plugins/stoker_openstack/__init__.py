"""Resource types for OpenStack's services.

Each service has a package of types, such as `neutron`, and `names` lists them. `apis` describes
each API, and `client` logs in and sends the requests. Start with docs/openstack-internals.md.

Every command imports this module, so the names in `__init__.pyi` are imported on first use.
"""

import lazy_loader

from stoker.plugin import Deprecated, hookimpl
from stoker_openstack import names

# The lazy `__dir__` is not used, because pluggy finds the hooks below with `dir`.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


@hookimpl
def stoker_types() -> dict[str, str | Deprecated]:
    return names.TYPES


@hookimpl
def stoker_clients() -> dict[str, str]:
    return {
        "stoker.plugin:HeatStacks": "stoker_openstack.heat:RunningHeat.create",
        "stoker.plugin:Mailboxes": "stoker_openstack.swift.mailboxes:SwiftMailboxes.create",
        "stoker.plugin:Trustee": "stoker_openstack.trusts:KeystoneTrustee.create",
    }


@hookimpl
def stoker_constraints() -> dict[str, str]:
    return names.CONSTRAINTS
