"""The kit's contract for the types of Nova, Cinder and EC2."""

import pytest

from stoker.testing import Kit
from stoker_openstack import aws, cinder, nova
from tests.openstack.neutron.cases import FAULTS, cases_of

CASES = [*cases_of("nova"), *cases_of("cinder"), *cases_of("aws")]


def test_every_type_has_a_case():
    assert {case.type for case in CASES} == {*nova.TYPES, *cinder.TYPES, *aws.TYPES}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.type)
async def test_contract(fake, case):
    cloud = fake.connect("admin" if case.admin else "demo")
    async with Kit(clients=[cloud], inventory=fake.leftovers, on_report=lambda report: None) as kit:
        await case.check(kit, faults=FAULTS)
