import pytest

from stoker.testing import Kit
from tests.openstack.neutron.cases import FAULTS, cases_of

CASES = cases_of("aodh")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.type)
async def test_contract(fake, case):
    async with Kit(clients=[fake.connect()], inventory=fake.leftovers) as kit:
        await case.check(kit, faults=FAULTS)
