"""The kit's contract on the real services, each type in a project of its own."""

import asyncio
import uuid
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from stoker.testing import Kit
from stoker_openstack import Cloud
from stoker_openstack.client import Service
from stoker_openstack.neutron import api as neutron
from stoker_openstack.octavia import api as octavia
from tests.openstack.neutron.cases import cases_of
from tests.openstack.session import BareSession

LISTED = {
    "Net": neutron.NETWORKS,
    "ProviderNet": neutron.NETWORKS,
    "Subnet": neutron.SUBNETS,
    "SubnetPool": neutron.SUBNET_POOLS,
    "Port": neutron.PORTS,
    "Router": neutron.ROUTERS,
    "RouterInterface": neutron.PORTS,
    "FloatingIP": neutron.FLOATING_IPS,
    "SecurityGroup": neutron.SECURITY_GROUPS,
    "SecurityGroupRule": neutron.SECURITY_GROUP_RULES,
    "LoadBalancer": octavia.LOAD_BALANCERS,
    "Listener": octavia.LISTENERS,
    "Pool": octavia.POOLS,
    "HealthMonitor": octavia.MONITORS,
    "L7Policy": octavia.L7_POLICIES,
}
"""Where a duplicate would show. The kit finds leaks of the others by reading them."""


class Keystone(Service):
    types = ("identity",)
    major = 3


@asynccontextmanager
async def new_project(user, admin, role):
    """A `Cloud` for the user in a new project, where no other test's objects show."""
    session = BareSession(admin)
    keystone, user_id = session.client(Keystone), (await user.token()).user_id
    [granted] = (await keystone.get("/roles", name=role))["roles"]
    made = await keystone.post("/projects", {"project": {"name": f"test-{uuid.uuid4().hex}"}})
    id = made["project"]["id"]
    try:
        await keystone.put(f"/projects/{id}/users/{user_id}/roles/{granted['id']}")
        async with Cloud(
            replace(user.config, auth={**user.config.auth, "project_id": id})
        ) as cloud:
            await neutron.SECURITY_GROUPS.list(BareSession(cloud))  # which makes the default one
            yield cloud
    finally:
        for group in await neutron.SECURITY_GROUPS.list(session, project_id=id):
            await neutron.SECURITY_GROUPS.delete(session, group["id"])
        await keystone.delete(f"/projects/{id}")


def inventory_of(case, cloud):
    collection, session = LISTED.get(case.type.rpartition(":")[2]), BareSession(cloud)

    async def inventory():
        project = (await cloud.token()).project_id
        return [each["id"] for each in await collection.list(session, project_id=project)]

    return inventory if collection else None


async def test_every_type_keeps_the_contract(cloud, admin_cloud):
    """All at once, since most of the time goes in waiting for load balancers."""
    async with AsyncExitStack() as exits:
        checks = {}
        for case in (*cases_of("octavia"), *cases_of("neutron")):
            user, role = (admin_cloud, "admin") if case.admin else (cloud, "member")
            own = await exits.enter_async_context(new_project(user, admin_cloud, role))
            kit = Kit(
                clients=[own],
                inventory=inventory_of(case, own),
                real_time=True,
                on_report=lambda report: None,
            )
            checks[case.type] = case.check(await exits.enter_async_context(kit), faults=1)
        outcomes = await asyncio.gather(*checks.values(), return_exceptions=True)
        broken = {
            name: str(each)
            for name, each in zip(checks, outcomes, strict=True)
            if isinstance(each, BaseException)
        }
        assert not broken, "\n\n".join(f"{name}: {text}" for name, text in broken.items())
