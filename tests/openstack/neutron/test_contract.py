import pytest

from stoker.testing import Kit
from stoker_openstack.neutron import TYPES
from tests.openstack.neutron.cases import FAULTS, cases_of

CASES = cases_of("neutron")


def test_every_type_has_a_case():
    assert {case.type for case in CASES} == {name for name in TYPES if "Quantum" not in name}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.type)
async def test_contract(fake, case):
    cloud = fake.connect("admin" if case.admin else "demo")
    async with Kit(clients=[cloud], inventory=fake.leftovers, on_report=lambda report: None) as kit:
        await case.check(kit, faults=FAULTS, project=(await cloud.token()).project_id)
