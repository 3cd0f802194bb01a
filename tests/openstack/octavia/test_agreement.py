"""What the types assume of Octavia. The fake and the real service both pass these."""

import uuid

import anyio
import pytest

from stoker.plugin import Busy, NotFound
from stoker_openstack.apis.neutron import NETWORKS, SUBNETS
from stoker_openstack.apis.octavia import (
    L7_POLICIES,
    L7_RULES,
    LISTENERS,
    LOAD_BALANCERS,
    MEMBERS,
    MONITORS,
    POOLS,
    PROVIDERS,
    Octavia,
)
from stoker_openstack.client import Rejected
from tests.openstack.neutron.test_agreement import making


async def test_a_missing_pool_is_told_from_a_missing_route(session):
    with pytest.raises(NotFound):
        await POOLS.show(session, str(uuid.uuid4()))
    with pytest.raises(Rejected) as caught:
        await session.client(Octavia).get("/lbaas/nothing")
    assert not isinstance(caught.value, NotFound)


@pytest.mark.parametrize("collection", [MEMBERS, L7_RULES], ids=["member", "rule"])
async def test_a_part_is_missing_once_its_parent_is(session, collection):
    with pytest.raises(NotFound, match=r"404: \w+ \S+ not found"):
        await collection.under(str(uuid.uuid4())).show(session, str(uuid.uuid4()))


async def test_a_provider_is_found_by_its_name(session):
    assert await PROVIDERS.find(session, "amphora") == "amphora"
    with pytest.raises(NotFound):
        await PROVIDERS.find(session, "amphor")


async def test_busy_is_told_from_a_duplicate(session):
    async def rest():
        with anyio.fail_after(60):
            while (await LOAD_BALANCERS.watch(session, id))["provisioning_status"] != "ACTIVE":
                pass

    async def only_once(collection, **fields):
        made = await collection.create(session, fields)
        assert made["provisioning_status"] == "PENDING_CREATE"
        await rest()
        with pytest.raises(Rejected, match=r"409.*already"):
            await collection.create(session, fields)
        return made["id"]

    async with making(session) as make:
        network, tag = await make(NETWORKS), f"stoker:{uuid.uuid4()}"
        subnet = await make(SUBNETS, network_id=network["id"], cidr="10.0.0.0/24", ip_version=4)
        id = (await LOAD_BALANCERS.create(session, {"vip_subnet_id": subnet["id"], "tags": [tag]}))[
            "id"
        ]
        try:
            listener = {"loadbalancer_id": id, "protocol": "HTTP", "protocol_port": 80}
            with pytest.raises(Busy, match="is immutable"):
                await LISTENERS.create(session, listener)
            await rest()
            assert [each["id"] for each in await LOAD_BALANCERS.list(session, tags=tag)] == [id]

            front = await only_once(LISTENERS, **listener)
            pool = await only_once(
                POOLS, listener_id=front, protocol="HTTP", lb_algorithm="SOURCE_IP"
            )
            await only_once(MEMBERS.under(pool), address="10.0.0.7", protocol_port=80)
            await only_once(MONITORS, pool_id=pool, type="TCP", delay=5, timeout=3, max_retries=2)
            policy = await L7_POLICIES.create(session, {"listener_id": front, "action": "REJECT"})
            await rest()
            rules = L7_RULES.under(policy["id"])
            test = {"type": "HEADER", "key": "Host", "compare_type": "EQUAL_TO", "value": "a"}
            rule = await rules.create(session, test)
            await rest()
            assert (await rules.update(session, rule["id"], {"type": "PATH"}))["key"] is None
            with pytest.raises(Rejected, match=r"400.*has children"):
                await LOAD_BALANCERS.delete(session, id)
        finally:
            await rest()
            await LOAD_BALANCERS.delete(session, id, cascade="true")
            with pytest.raises(Busy, match="Invalid state PENDING_DELETE"):
                await LOAD_BALANCERS.delete(session, id, cascade="true")
            with pytest.raises(NotFound):
                await rest()
