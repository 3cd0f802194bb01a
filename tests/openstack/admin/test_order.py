"""The order of what a template does not tie together."""

import pytest

from stoker_openstack.apis.cinder import VOLUMES
from tests.openstack.admin.test_stacks import ENCRYPTION, VOLUME
from tests.openstack.stacks import template


async def test_a_volume_waits_for_the_encryption_of_its_type(admin_stack, fake):
    await admin_stack.apply(template(VOLUME, ENCRYPTION))
    await admin_stack.delete()
    writes = [
        each for each in fake.calls() if each.startswith(("POST /v3/v", "POST /v3/t", "DELETE"))
    ]
    kinds = ["encryption" if "/encryption" in each else each.split("/")[2] for each in writes]
    assert kinds == ["types", "encryption", "volumes", "volumes", "encryption", "types"]


@pytest.mark.parametrize("rollback", [False, True])
async def test_a_new_volume_waits_for_an_encryption_to_go(admin_stack, admin_session, rollback):
    await admin_stack.apply(template(ENCRYPTION))
    plain = template(VOLUME, ENCRYPTION)
    del plain["resources"]["encryption"]
    await admin_stack.apply(plain, rollback=rollback)
    assert not (await VOLUMES.show(admin_session, admin_stack.ids["volume"]))["encrypted"]
