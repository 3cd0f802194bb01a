"""Whole templates, judged by what Trove then holds. These run on the real service too."""

from stoker_openstack.apis.trove import INSTANCES, Trove
from stoker_openstack.trove.contents import databases_of
from tests.openstack.neutron.test_stacks import NETWORK
from tests.openstack.stacks import template

ROUTER = """
router: {type: OS::Neutron::Router, properties: {external_gateway_info: {network: public}}}
interface:
  type: OS::Neutron::RouterInterface
  properties: {router: {get_resource: router}, subnet: {get_resource: subnet}}
"""


def database(name="shop", more="", **changes):
    given = {
        "datastore_type": "mysql",
        "datastore_version": "8.0",
        "flavor": "m1.small",
        "size": 1,
        "networks": [{"network": {"get_resource": "net"}, "fixed_ip": "10.0.0.4"}],
        "databases": [{"name": name}],
    }
    instance = f"instance: {{type: OS::Trove::Instance, properties: {given | changes}}}"
    return template(NETWORK, ROUTER, instance + more, outputs={"host": ["instance", "hostname"]})


async def test_an_instance_grows_and_drops_only_its_own_databases(stack, session):
    assert 'no version "5.0"' in await stack.refusal(database(datastore_version="5.0"))
    assert await stack.apply(database()) == {"host": "10.0.0.4"}
    id = stack.ids["instance"]
    await session.client(Trove).post(
        INSTANCES.url(id, "databases"), {"databases": [{"name": "app"}]}
    )
    changed = database("store", size=2)
    assert await stack.steps(changed) == {"instance": "update, erase"}
    await stack.apply(changed)
    assert (await INSTANCES.show(session, id))["volume"]["size"] == 2
    assert sorted(await databases_of(session, id)) == ["app", "store"]
    assert "cannot shrink" in await stack.refusal(database("store"))
    await stack.delete()
    assert await INSTANCES.list(session) == []
