"""That the real services list each object as they show it. It runs with STOKER_TEST_THOROUGH."""

import pytest

from stoker.testing import Kit
from tests.openstack import lists
from tests.openstack.contracts import tables
from tests.openstack.live.projects import admins_project, new_project

ONLY_ON_FAKES = {"OS::Glance::WebImage", *(each.type for each in tables()["neutron_legacy"].cases)}
"""The test cloud's Glance downloads nothing, and Neutron no longer has those extensions."""
CASES = {
    name: (table, case)
    for name, (table, case) in lists.CASES.items()
    if not case.fake_only and name not in ONLY_ON_FAKES
}


@pytest.mark.parametrize(("table", "case"), CASES.values(), ids=CASES)
async def test_a_list_agrees_with_a_read(table, case, monkeypatch):
    lists.list_even_one(monkeypatch)
    project_for = admins_project if table.in_admins_project else new_project
    async with (
        project_for(as_admin=case.admin) as cloud,
        Kit(clients=[cloud], real_time=True) as kit,
    ):
        await lists.check_list_agrees(case, kit, (await cloud.token()).project_id)
