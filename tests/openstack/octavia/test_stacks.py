"""Whole templates, judged by what Octavia then holds. These run on the real service too."""

from pathlib import Path

import pytest
import yaml

from stoker.plugin import NotFound
from stoker_openstack.apis.neutron import NETWORKS
from stoker_openstack.apis.octavia import LISTENERS, LOAD_BALANCERS, MEMBERS, POOLS
from tests.openstack.neutron.test_stacks import NETWORK
from tests.openstack.stacks import template

BALANCER = """
balancer: {type: OS::Octavia::LoadBalancer, properties: {vip_subnet: {get_resource: subnet}}}
listener:
  type: OS::Octavia::Listener
  properties: {loadbalancer: {get_resource: balancer}, protocol: HTTP, protocol_port: 80}
pool:
  type: OS::Octavia::Pool
  properties: {listener: {get_resource: listener}, protocol: HTTP, lb_algorithm: ROUND_ROBIN}
"""


def member(name, address):
    properties = f"{{pool: {{get_resource: pool}}, address: {address}, protocol_port: 80}}"
    return f"{name}: {{type: OS::Octavia::PoolMember, properties: {properties}}}"


async def test_a_balancer_whose_parts_go_by_name(stack, session):
    text = Path(__file__).with_name("balancer-by-name.yaml").read_text()
    document = yaml.safe_load(
        text.replace("shop-", f"{stack.name}-").replace("2021-04-16", "wallaby")
    )
    outputs = await stack.apply(document)
    ids = stack.ids
    assert (await LOAD_BALANCERS.show(session, ids["balancer"]))["vip_address"] == outputs[
        "address"
    ]

    parameters = {"algorithm": "LEAST_CONNECTIONS", "weight": 5}
    await stack.apply(document, parameters=parameters)
    assert stack.ids == ids
    pool = await POOLS.show(session, ids["pool"])
    assert (pool["lb_algorithm"], pool["listeners"]) == (
        "LEAST_CONNECTIONS",
        [{"id": ids["listener"]}],
    )
    assert (await MEMBERS.under(ids["pool"]).show(session, ids["member"]))["weight"] == 5

    for spelling in f"{stack.name}-listener", ids["listener"], {"get_resource": "listener"}:
        document["resources"]["pool"]["properties"]["listener"] = spelling
        assert await stack.changes(document, parameters=parameters) == {}
        await stack.apply(document, parameters=parameters)
    assert await POOLS.show(session, ids["pool"]) == pool

    await stack.delete()
    for name, collection in {
        "network": NETWORKS,
        "balancer": LOAD_BALANCERS,
        "pool": POOLS,
    }.items():
        with pytest.raises(NotFound):
            await collection.show(session, ids[name])


async def test_clashes_between_parts(stack, session):
    first = member("first", "10.0.0.7")
    await stack.apply(template(NETWORK, BALANCER, first))

    twice = template(NETWORK, BALANCER, first, member("second", "10.0.0.7"))
    assert "first has what it needs" in await stack.refusal(twice)

    # The listener can have only one default pool, so the old one has to let go first.
    old_pool, replaced = stack.ids["pool"], template(NETWORK, BALANCER)
    replaced["resources"]["pool"]["properties"]["protocol"] = "PROXY"
    await stack.apply(replaced)
    listener = await LISTENERS.show(session, stack.ids["listener"])
    assert listener["default_pool_id"] == stack.ids["pool"] != old_pool

    for each in replaced["resources"].values():
        each["type"] = each["type"].replace("Octavia", "Neutron::LBaaS")
    assert await stack.changes(replaced) == {}


async def test_a_member_goes_with_its_pool(stack, session):
    document = template(NETWORK, BALANCER, member("member", "10.0.0.7"))
    await stack.apply(document)
    await POOLS.delete(session, stack.ids["pool"])
    with pytest.raises(NotFound):
        while await POOLS.watch(session, stack.ids["pool"]):
            pass
    assert await stack.changes(document) == {"pool": "replace", "member": "replace"}
    await stack.apply(document, refresh=True)
    [live] = await MEMBERS.under(stack.ids["pool"]).list(session)
    assert live["address"] == "10.0.0.7"


async def test_a_rollback_gives_a_pool_its_listener_back(stack, session):
    await stack.apply(document := template(NETWORK, BALANCER, member("one", "10.0.0.50")))
    await stack.undo(document, replace=["pool"])
    listener = await LISTENERS.show(session, stack.ids["listener"])
    assert listener["default_pool_id"] == stack.ids["pool"]


async def test_an_output_does_not_list_what_the_update_deleted(stack):
    document = template(NETWORK, BALANCER, outputs={"pools": ["balancer", "pools"]})
    await stack.apply(document)
    assert await stack.apply(document, replace=["pool"]) == {"pools": [{"id": stack.ids["pool"]}]}
