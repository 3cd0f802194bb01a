"""The kit's contract on the real services.

To stay within minutes, each type lives one life: create, each update, replacement, delete and
delete again. STOKER_TEST_THOROUGH adds vanishing, import and one fault in each step.
"""

import asyncio
import uuid
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from stoker.testing import Kit, Rule
from stoker_openstack import Cloud
from stoker_openstack.client import Service
from stoker_openstack.neutron import api as neutron
from stoker_openstack.octavia import api as octavia
from tests.openstack.neutron.cases import THOROUGH, cases_of
from tests.openstack.session import BareSession

SKIPPED = [Rule.BLOCKING] + ([] if THOROUGH else [Rule.VANISHED, Rule.IMPORT])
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


class Lane:
    """One project and one kit, which take some cases in turn."""

    def __init__(self, cloud, cases):
        self._cloud, self._cases, self._listed = cloud, cases, None
        self.kit = Kit(
            clients=[cloud],
            inventory=self._inventory,
            real_time=True,
            on_report=lambda report: None,
        )

    async def _inventory(self):
        if self._listed is None:
            return []
        project = (await self._cloud.token()).project_id
        objects = await self._listed.list(BareSession(self._cloud), project_id=project)
        return [each["id"] for each in objects]

    async def run(self):
        """What each case that fails has to say."""
        broken = []
        for case in self._cases:
            self._listed = LISTED.get(case.type.rpartition(":")[2])
            try:
                await case.check(self.kit, faults=1 if THOROUGH else 0, skip=SKIPPED)
            except Exception as error:
                broken.append(f"{case.type}: {error}")
        return broken


async def test_every_type_keeps_the_contract(cloud, admin_cloud):
    """The lanes run at once, since most of the time goes in waiting for load balancers."""
    shares = [
        (cloud, "member", [case for case in cases_of("neutron") if not case.admin]),
        (admin_cloud, "admin", [case for case in cases_of("neutron") if case.admin]),
        *((cloud, "member", [case]) for case in cases_of("octavia")),
    ]
    async with AsyncExitStack() as exits:
        lanes = []
        for user, role, cases in shares:
            own = await exits.enter_async_context(new_project(user, admin_cloud, role))
            lanes.append(Lane(own, cases))
            await exits.enter_async_context(lanes[-1].kit)
        broken = [each for found in await asyncio.gather(*map(Lane.run, lanes)) for each in found]
        assert not broken, "\n\n".join(broken)
