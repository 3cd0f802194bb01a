"""Pieces of templates, and a look at what a project still has."""

from stoker_openstack.apis import neutron
from stoker_openstack.client import Cloud
from stoker_openstack.collection import Collection
from tests.openstack.nova.support import NETWORK, ROUTED, part, ref

__all__ = ["NETWORK", "ROUTED", "left_over", "made", "port", "ref"]


def made(name, type, /, **properties):
    return part(name, f"OS::Neutron::{type}", **properties)


def port(name, address=None, **properties):
    properties |= {"fixed_ips": [{"ip_address": address}]} if address else {}
    return part(name, "OS::Neutron::Port", network=ref("net"), **properties)


async def left_over(session):
    """The nouns of the project's objects in Neutron, apart from its default security group."""
    project = (await session.client(Cloud).token()).project_id
    given = (neutron.QUOTAS, neutron.SECURITY_GROUPS, neutron.SECURITY_GROUP_RULES)
    return [
        kind.noun
        for kind in vars(neutron).values()
        if isinstance(kind, Collection) and kind not in given and "{}" not in kind.path
        for each in await _listed(session, kind)
        if each.get("project_id") == project
    ]


def _listed(session, kind):
    is_optional = isinstance(kind, neutron.Extended)
    return neutron.list_if_offered(session, kind) if is_optional else kind.list(session)
