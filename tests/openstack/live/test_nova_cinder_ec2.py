"""Nova, Cinder and EC2 on the real services: the fakes' agreement, whole stacks, the contract.

Most of their time goes in waiting, so all that are selected run side by side, each in a project of
its own, and each test then reports its own outcome.
"""

import asyncio
import inspect
import os
import time
from functools import partial

import pytest

from stoker.testing import Kit
from stoker_openstack import Cloud, Config
from stoker_openstack.nova.api import FLAVORS, KEY_PAIRS
from tests.openstack.aws import test_stacks as test_ec2
from tests.openstack.live import killing
from tests.openstack.live.test_neutron_octavia_contract import SKIPPED, new_project
from tests.openstack.neutron.cases import THOROUGH
from tests.openstack.nova import test_agreement, test_small_types, test_stacks
from tests.openstack.nova.support import everything
from tests.openstack.nova.test_contract import CASES
from tests.openstack.session import BareSession
from tests.openstack.stacks import open_stack

AT_ONCE = 8


async def scenario(test, cloud):
    async with open_stack(cloud, time.time) as stack:
        offered = {"stack": stack, "session": BareSession(cloud)}
        await test(**{name: offered[name] for name in inspect.signature(test).parameters})


async def contract(case, cloud):
    session = BareSession(cloud)

    async def inventory():
        if case.type == "OS::Nova::KeyPair":  # these two belong to no project
            names = [each["name"] for each in await KEY_PAIRS.list(session)]
            return [each for each in names if each.startswith("contract-")]
        if case.type == "OS::Nova::Flavor":
            return [each["id"] for each in await FLAVORS.list(session, is_public="None")]
        return await everything(session)

    quiet = {"real_time": True, "on_report": lambda report: None}
    async with Kit(clients=[cloud], inventory=inventory, **quiet) as kit:
        await case.check(kit, faults=1 if THOROUGH else 0, skip=SKIPPED)


CHECKS = {
    **{f"contract-{case.type}": partial(contract, case) for case in CASES},
    **{
        name.removeprefix("test_"): partial(scenario, test)
        for module in (test_stacks, test_ec2, test_agreement, test_small_types)
        for name, test in vars(module).items()
        if name.startswith("test_")
    },
    **{f"kill-{turn}": partial(killing.check, turn) for turn in range(killing.TURNS)},
}
FOR_ADMINS = {f"contract-{case.type}" for case in CASES if case.admin}


async def run_all(names):
    room = asyncio.Semaphore(AT_ONCE)
    config = Config.load({"username": "admin", "project_name": "admin"}, os.environ)

    async def run(name):
        user, role = (admin, "admin") if name in FOR_ADMINS else (member, "member")
        async with room, new_project(user, admin, role) as cloud:
            began = time.monotonic()
            await CHECKS[name](cloud)
            return time.monotonic() - began

    async with Cloud.from_env() as member, Cloud(config) as admin:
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
