"""Every kind of resource that is drawn, and every collection that is compared.

To draw another type, add a `Kind` to its service's `KINDS`. If it makes a new sort of object, add a
`Listing` too, after the listings of the objects that it refers to. Properties that only an admin
may set are not drawn, since the stacks are a member's. A trial's member may manage QoS.
"""

from tests.openstack.fuzz.kinds import neutron, neutron_extensions, nova, octavia

_SERVICES = (neutron, neutron_extensions, nova, octavia)
KINDS = {name: kind for service in _SERVICES for name, kind in service.KINDS.items()}
LISTINGS = [
    *neutron_extensions.QOS_LISTINGS,
    *(listing for service in _SERVICES for listing in service.LISTINGS),
]
