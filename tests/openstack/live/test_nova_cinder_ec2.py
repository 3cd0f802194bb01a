"""Nova, Cinder and EC2 on the real services: the fakes' agreement, whole stacks, the contract.

Most of their time goes in waiting, so all that are selected run side by side, each in a project of
its own, and each test then reports its own outcome.
"""

import asyncio
import inspect
import time
from functools import partial

import pytest

from stoker.testing import Kit
from stoker_openstack.apis.cinder import VOLUMES
from stoker_openstack.apis.neutron import FLOATING_IPS, PORTS, SECURITY_GROUPS, Neutron
from stoker_openstack.apis.nova import AGGREGATES, FLAVORS, KEY_PAIRS, SERVER_GROUPS, SERVERS
from tests.openstack.aws import test_stacks as test_ec2
from tests.openstack.contracts import THOROUGH, cases_of
from tests.openstack.live import killing
from tests.openstack.live.projects import new_project
from tests.openstack.live.test_neutron_octavia_contract import SKIPPED
from tests.openstack.nova import test_agreement, test_small_types, test_stacks, test_updates
from tests.openstack.session import BareSession
from tests.openstack.stacks import open_stack

AT_ONCE = 8
CASES = [*cases_of("nova"), *cases_of("cinder"), *cases_of("aws")]
LISTED = {
    "Server": (SERVERS, PORTS),
    "Instance": (SERVERS,),
    "KeyPair": (KEY_PAIRS,),
    "ServerGroup": (SERVER_GROUPS,),
    "Flavor": (FLAVORS,),
    "HostAggregate": (AGGREGATES,),
    "Volume": (VOLUMES,),
    "FloatingIP": (FLOATING_IPS,),
    "EIP": (FLOATING_IPS,),
    "SecurityGroup": (SECURITY_GROUPS,),
}
"""Where a duplicate would show. The kit finds leaks of the others by reading them."""


async def scenario(test, cloud):
    async with open_stack(cloud, time.time) as stack:
        offered = {"stack": stack, "session": BareSession(cloud)}
        await test(**{name: offered[name] for name in inspect.signature(test).parameters})


async def contract(case, cloud):
    session = BareSession(cloud)

    async def inventory():
        found, project = [], (await cloud.token()).project_id
        for kind in LISTED.get(case.type.rpartition(":")[2], ()):
            own = {"project_id": project} if kind.service is Neutron else {}
            every = {"is_public": "None"} if kind is FLAVORS else {}
            found += [
                each[kind.id_key]
                for each in await kind.list(session, **own, **every)
                if kind not in (KEY_PAIRS, FLAVORS) or each["name"].startswith("contract-")
            ]
        return found

    quiet = {"real_time": True, "on_report": lambda report: None}
    async with Kit(clients=[cloud], inventory=inventory, **quiet) as kit:
        await case.check(kit, faults=1 if THOROUGH else 0, skip=SKIPPED)


CHECKS = {
    **{f"contract-{case.type}": partial(contract, case) for case in CASES},
    **{
        name.removeprefix("test_"): partial(scenario, test)
        for module in (test_stacks, test_updates, test_ec2, test_agreement, test_small_types)
        for name, test in vars(module).items()
        if name.startswith("test_")
    },
    **{f"kill-{seed}": partial(killing.check, seed) for seed in range(killing.KILLS)},
}
FOR_ADMINS = {f"contract-{case.type}" for case in CASES if case.admin}


async def run_all(names):
    semaphore = asyncio.Semaphore(AT_ONCE)

    async def run(name):
        async with semaphore, new_project(as_admin=name in FOR_ADMINS) as cloud:
            began = time.monotonic()
            await CHECKS[name](cloud)
            return time.monotonic() - began

    outcomes = await asyncio.gather(*map(run, names), return_exceptions=True)
    return dict(zip(names, outcomes, strict=True))


@pytest.fixture(scope="module")
def outcomes(request):
    own = [item for item in request.session.items if item.module is request.module]
    return asyncio.run(run_all([item.callspec.params["name"] for item in own]))


@pytest.mark.parametrize("name", CHECKS)
def test_live(outcomes, name):
    if isinstance(outcome := outcomes[name], BaseException):
        raise outcome
    print(f"{name} took {outcome:.0f} s")
