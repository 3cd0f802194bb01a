"""The contracts and the stack tests of each folder whose contracts.yaml has `live`.

Most of their time goes in waiting, so the folders run side by side. The checks of one folder run in
turn, each in a new project, and each test then reports its own outcome. `-k` selects as usual.
"""

import asyncio
import importlib
import inspect
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import pytest

from stoker.catalog.catalog import Catalog
from stoker.testing import Kit, Rule
from stoker_openstack.apis.neutron import SEGMENTS
from stoker_openstack.project_quota import ProjectQuota
from tests.openstack.contracts import ON_THE_FAKE, THOROUGH, tables
from tests.openstack.live.projects import admins_project, new_project
from tests.openstack.session import BareSession
from tests.openstack.stacks import open_stack

FOLDERS_AT_ONCE = 8
SECONDS_EACH = 600


async def contract(case, project_for):
    cls = Catalog().usable()[case.type].cls
    kind = None if issubclass(cls, ProjectQuota) else getattr(cls, "collection", None)
    async with project_for(as_admin=case.admin) as cloud:
        project = (await cloud.token()).project_id

        async def inventory():
            listed = await kind.list(BareSession(cloud))
            return [str(e[kind.id_key]) for e in listed if e.get("project_id") in (project, None)]

        # The kit finds the leaks of an object under a parent by reading it. So it must for a
        # segment, since every project's networks have some, and they do not say whose they are.
        listing = inventory if kind and "{}" not in kind.path and kind is not SEGMENTS else None
        quiet = {"real_time": True, "on_report": lambda report: None}
        async with Kit(clients=[cloud], inventory=listing, **quiet) as kit:
            skip = [Rule.BLOCKING, *ON_THE_FAKE]
            await case.check(kit, faults=int(THOROUGH), skip=skip, project=project)


async def scenario(test, project_for):
    names, offered = inspect.signature(test).parameters, {}
    async with AsyncExitStack() as held:
        for who in ("", "admin_"):
            if names.keys() & {f"{who}{each}" for each in ("cloud", "session", "stack")}:
                cloud = await held.enter_async_context(project_for(as_admin=bool(who)))
                offered[f"{who}cloud"], offered[f"{who}session"] = cloud, BareSession(cloud)
                offered[f"{who}stack"] = await held.enter_async_context(
                    open_stack(cloud, time.time)
                )
        await test(**{name: offered[name] for name in names})


def checks_of(folder, table):
    cases = (case for case in table.cases if not case.fake_only)
    checks = {f"contract-{case.type}": partial(contract, case) for case in cases}
    if (Path(__file__).parents[1] / folder / "test_stacks.py").exists():
        module = importlib.import_module(f"tests.openstack.{folder}.test_stacks")
        tests = {name: test for name, test in vars(module).items() if name.startswith("test_")}
        live = (name for name, test in tests.items() if not hasattr(test, "fake_only"))
        checks |= {name.removeprefix("test_"): partial(scenario, tests[name]) for name in live}
    project_for = admins_project if table.in_admins_project else new_project
    return {name: partial(check, project_for) for name, check in checks.items()}


CHECKS = {
    (folder, name): check
    for folder, table in tables().items()
    if table.live
    for name, check in checks_of(folder, table).items()
}


async def run_all(keys):
    outcomes, semaphore = {}, asyncio.Semaphore(FOLDERS_AT_ONCE)

    async def run(folder):
        async with semaphore:
            for key in (key for key in keys if key[0] == folder):
                began = time.monotonic()
                check = asyncio.wait_for(CHECKS[key](), SECONDS_EACH)
                [error] = await asyncio.gather(check, return_exceptions=True)
                outcomes[key] = error or time.monotonic() - began

    folders = dict.fromkeys(folder for folder, _ in keys)
    await asyncio.gather(*(run(each) for each in folders if not tables()[each].alone))
    for each in (each for each in folders if tables()[each].alone):
        await run(each)
    return outcomes


@pytest.fixture(scope="module")
def outcomes(request):
    own = [item for item in request.session.items if item.module is request.module]
    return asyncio.run(run_all([item.callspec.params["key"] for item in own]))


@pytest.mark.parametrize("key", CHECKS, ids="-".join)
def test_live(outcomes, key):
    if isinstance(outcome := outcomes[key], BaseException):
        raise outcome
    print(f"{'-'.join(key)} took {outcome:.0f} s")
