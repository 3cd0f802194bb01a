"""What the real Zun of the tests cannot show, since its containers have no ports and never fail."""

from stoker_openstack.apis.zun import CONTAINERS
from tests.openstack.fake.zun import FakeZun
from tests.openstack.neutron.test_stacks import NETWORK
from tests.openstack.stacks import template
from tests.openstack.zun.test_stacks import container

OTHER = "other: {type: OS::Neutron::Net, properties: {name: back}}"


async def test_networks_and_addresses_change_in_place(stack, session):
    await stack.apply(template(NETWORK, OTHER, container()))
    id = stack.ids["container"]
    for address in ("10.0.0.7", "10.0.0.8"):
        moved = container(networks=f"{{network: back, fixed_ip: {address}}}")
        outputs = await stack.apply(
            template(NETWORK, OTHER, moved, outputs={"all": ["container", "addresses"]})
        )
        assert [each["addr"] for each in outputs["all"]["back"]] == [address]
        assert [*(await CONTAINERS.show(session, id))["addresses"]] == [stack.ids["other"]]


async def test_a_failed_container_is_deleted(stack, fake):
    fake[FakeZun].outcome = "Error"
    assert "in state Error" in await stack.failure(template(NETWORK, container()))
    await stack.delete()
    assert fake.leftovers() == []
