"""Resource types for OpenStack's services. Every command imports this, so it imports little."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stoker.plugin import Deprecated, hookimpl
from stoker_openstack import aodh, aws, cinder, glance, keystone, neutron, nova, octavia

if TYPE_CHECKING:
    from stoker_openstack.client import Cloud, Config
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from stoker_openstack import client

        return getattr(client, name)


__all__ = ["Cloud", "Config"]

_PARTS = (neutron, octavia, nova, cinder, glance, keystone, aodh, aws)


@hookimpl
def stoker_types() -> dict[str, str | Deprecated]:
    return {name: target for part in _PARTS for name, target in part.TYPES.items()}


@hookimpl
def stoker_constraints() -> dict[str, str]:
    return {name: target for part in _PARTS for name, target in part.CONSTRAINTS.items()}
