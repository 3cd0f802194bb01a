import pytest

from stoker.testing import Kit
from stoker_openstack.apis.keystone import PROJECTS, Keystone
from tests.openstack.contracts import ON_THE_FAKE, cases_of
from tests.openstack.keystone.test_agreement import *  # noqa: F403
from tests.openstack.keystone.test_stacks import *  # noqa: F403

CASES = cases_of("keystone")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.type)
async def test_contract(admin_cloud, admin_session, case):
    keystone, kind = admin_session.client(Keystone), case.type.rpartition(":")[2].lower() + "s"

    async def objects():
        listed = await keystone.list(f"/{kind}", kind, {})
        return [each["id"] for each in listed if "stoker_token" in each]

    async def grants():
        listed = await keystone.list("/role_assignments", "role_assignments", {})
        demo = await PROJECTS.find(admin_session, "demo")
        scopes = ({"domain": {"id": "default"}}, {"project": {"id": demo}})
        return [each["links"]["assignment"] for each in listed if each["scope"] in scopes]

    inventory = grants if "Assignment" in case.type else objects
    async with Kit(clients=[admin_cloud], inventory=inventory, real_time=True) as kit:
        await case.check(kit, faults=1, skip=ON_THE_FAKE)
