"""That the real services list each object as they show it. It runs with STOKER_TEST_THOROUGH."""

import pytest

from stoker.testing import Kit
from tests.openstack import lists
from tests.openstack.contracts import THOROUGH
from tests.openstack.live.projects import admins_project, new_project

NOT_RELEASED = "neutron_legacy"
"""The fake of extensions that Neutron no longer has."""
CASES = {
    name: (table, case)
    for name, (table, case) in lists.CASES.items()
    if THOROUGH and not case.fake_only and NOT_RELEASED not in table.fakes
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
