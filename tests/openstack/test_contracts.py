"""The kit's contract on the fakes, with faults.

With STOKER_TEST_SLOW it runs for every type, and otherwise for the first of each table.
"""

import os

import pytest

from stoker.testing import Kit
from stoker_openstack.names import TYPES
from tests.openstack.contracts import FAULTS, tables
from tests.openstack.fake import FakeCloud

SOME = slice(None if os.environ.get("STOKER_TEST_SLOW") else 1)
CASES = {case.type: (table, case) for table in tables().values() for case in table.cases[SOME]}


def test_every_type_has_a_case():
    named = {case.type for table in tables().values() for case in table.cases}
    assert named >= {name for name, target in TYPES.items() if isinstance(target, str)}


@pytest.mark.parametrize(("table", "case"), CASES.values(), ids=CASES)
async def test_contract(table, case):
    fake = FakeCloud(*table.fake_services())
    cloud = fake.connect("admin" if case.admin else "demo")
    async with Kit(clients=[cloud], inventory=fake.leftovers, on_report=lambda report: None) as kit:
        await case.check(kit, faults=FAULTS, project=(await cloud.token()).project_id)
