"""Whole templates, judged by what Ironic then holds. These run on the real service too."""

from stoker_openstack.apis.ironic import PORTS
from tests.openstack.stacks import template


def ports(*endings):
    return template(
        *(
            f"""
            port{at}:
              type: OS::Ironic::Port
              properties: {{node: metal, address: "52:54:00:bb:00:{ending}"}}
            """
            for at, ending in enumerate(endings)
        ),
        outputs={"address": ["port0", "address"]},
    )


async def test_an_address_changes_in_place_and_two_can_be_traded(admin_stack, admin_session):
    await admin_stack.apply(ports("01", "02"))
    ids = admin_stack.ids
    assert await admin_stack.apply(ports("03", "02")) == {"address": "52:54:00:bb:00:03"}
    assert admin_stack.ids == ids
    assert await admin_stack.apply(ports("02", "03")) == {"address": "52:54:00:bb:00:02"}
    await admin_stack.delete()
    assert [each for each in await PORTS.list(admin_session) if ":bb:" in each["address"]] == []
