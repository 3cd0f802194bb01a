"""The kit's contract on the real services.

To stay within minutes, each type lives one life: create, each update, replacement, delete and
delete again. STOKER_TEST_THOROUGH adds vanishing, import, lists and one fault in each step.
"""

import time
from contextlib import nullcontext

import pytest
import pytest_asyncio

from stoker.testing import Kit, Rule
from stoker_openstack.apis import neutron, octavia
from tests.openstack.contracts import ON_THE_FAKE, THOROUGH, cases_of
from tests.openstack.live.projects import new_project
from tests.openstack.session import BareSession
from tests.openstack.stacks import open_stack, template

pytestmark = pytest.mark.asyncio(loop_scope="module")

SHARED = ("net", "subnet", "balancer")
SLOW = [Rule.VANISHED, Rule.IMPORT, Rule.READ_MANY, *ON_THE_FAKE]
SKIPPED = [Rule.BLOCKING] + ([] if THOROUGH else SLOW)
# Each takes a minute or two.
OCTAVIA = [e for e in cases_of("octavia") if THOROUGH or e.type.endswith(("Listener", "Pool"))]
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


async def check(case, cloud):
    collection = LISTED.get(case.type.rpartition(":")[2])

    project = (await cloud.token()).project_id

    async def inventory():
        return [
            each["id"] for each in await collection.list(BareSession(cloud), project_id=project)
        ]

    options = {"inventory": collection and inventory, "on_report": lambda report: None}
    async with Kit(clients=[cloud], real_time=True, **options) as kit:
        await case.check(kit, faults=1 if THOROUGH else 0, skip=SKIPPED, project=project)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def project():
    async with new_project() as cloud:
        yield cloud


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def project_with_balancer():
    """A load balancer is slow to make, so Octavia's cases share one."""
    prerequisites = {
        name: each for case in cases_of("octavia") for name, each in case.prerequisites.items()
    }
    async with new_project() as cloud, open_stack(cloud, time.time) as stack:
        await stack.apply(
            template() | {"resources": {name: prerequisites[name] for name in SHARED}}
        )
        yield cloud


@pytest.mark.parametrize("case", cases_of("neutron"), ids=lambda case: case.type)
async def test_neutron(project, case):
    async with new_project(as_admin=True) if case.admin else nullcontext(project) as cloud:
        await check(case, cloud)


@pytest.mark.parametrize("case", OCTAVIA, ids=lambda case: case.type)
async def test_octavia(project_with_balancer, case):
    own = {name: each for name, each in case.prerequisites.items() if name not in SHARED}
    await check(case._replace(prerequisites=own), project_with_balancer)
