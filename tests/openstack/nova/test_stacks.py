"""Whole templates, judged by what the services then hold. These run on the real ones too."""

import uuid

import pytest

from stoker.plugin import NotFound
from stoker_openstack.apis.cinder import SNAPSHOTS, VOLUMES
from stoker_openstack.apis.neutron import FLOATING_IPS, PORTS
from stoker_openstack.apis.nova import KEY_PAIRS, SERVERS, act
from tests.openstack.nova.support import (
    NETWORK,
    PORT,
    ROUTED,
    TEMPLATES,
    everything,
    part,
    public_key,
    ref,
    server,
    settled,
    until,
    volume,
)
from tests.openstack.stacks import template

ATTACHED = part(
    "attachment",
    "OS::Cinder::VolumeAttachment",
    instance_uuid=ref("server"),
    volume_id=ref("volume"),
)


def text(name):
    return (TEMPLATES / f"{name}.yaml").read_text()


async def leaves_nothing(stack, session):
    await stack.delete()
    assert await everything(session) == []


async def test_web_tier(stack, session):
    outputs = await stack.apply(text("web-tier"))
    assert "subnet" in (await stack.engine.resource(stack.name, "servers")).requires
    first = outputs["server_ids"][0]
    [port] = await PORTS.list(session, device_id=first)
    assert port["security_groups"] == [stack.ids["firewall"]]
    address = port["fixed_ips"][0]["ip_address"]
    assert outputs["server_networks"][0][stack.ids["network"]] == [address]
    floating = await FLOATING_IPS.show(session, stack.ids["address"])
    assert (await PORTS.show(session, floating["port_id"]))["device_id"] == stack.ids["gateway"]

    await stack.apply(text("web-tier"), parameters={"count": 1})
    assert {each["id"] for each in await SERVERS.list(session)} == {first, stack.ids["gateway"]}
    await leaves_nothing(stack, session)


async def test_volume_grows_while_its_server_is_resized(stack, session):
    before = await stack.apply(text("volume"))
    after = await stack.apply(text("volume"), parameters={"size": 2, "flavor": "m1.small"})
    assert after == before | {"size": "2"}
    live = await VOLUMES.show(session, after["volume_id"])
    assert (live["size"], live["attachments"][0]["server_id"]) == (2, after["server_id"])
    live = await SERVERS.show(session, after["server_id"])
    assert (live["flavor"]["id"], live["status"]) == ("2", "ACTIVE")
    await leaves_nothing(stack, session)


async def test_scaling_group_is_deleted_while_it_grows(stack, session):
    await stack.apply(text("aws-scaling"))
    [before] = await SERVERS.list(session)
    outputs = await stack.apply(text("aws-scaling"), parameters={"Flavor": "m1.small"})
    [after] = await SERVERS.list(session)
    assert (after["id"], after["flavor"]["id"]) == (before["id"], "2")
    assert outputs["Addresses"] == next(iter(after["addresses"].values()))[0]["addr"]

    async def building():
        return [each for each in await SERVERS.list(session) if each["status"] == "BUILD"]

    await stack.engine.signal(stack.name, "Grow")
    await until(building)
    await leaves_nothing(stack, session)


async def test_key_pair_takes_a_new_key_or_a_new_name(stack, session):
    name, other = f"key-{uuid.uuid4().hex}", f"key-{uuid.uuid4().hex}"
    for each in (name, name, other):
        key = public_key()
        outputs = await stack.apply(text("key-pair"), parameters={"name": each, "public_key": key})
        assert outputs == {"key_id": each, "public_key": key}
        assert (await KEY_PAIRS.show(session, each))["public_key"] == key
    await stack.delete()
    for each in (name, other):
        with pytest.raises(NotFound):
            await KEY_PAIRS.show(session, each)


async def test_key_pair_whose_name_is_taken(stack, session):
    inner = template(server(key_name={"get_param": "key"})) | {
        "parameters": {"key": {"type": "string"}}
    }

    def source(name):
        key = part("key", "OS::Nova::KeyPair", name=name, public_key=theirs)
        return template(key, part("inner", "inner.yaml", key=ref("key")))

    taken, free, theirs = f"key-{uuid.uuid4().hex}", f"key-{uuid.uuid4().hex}", public_key()
    files = {"inner.yaml": inner}
    await KEY_PAIRS.create(session, {"name": taken, "public_key": theirs})
    try:
        reason = await stack.refusal(source(taken), files=files)
        assert f'its create would fail: a key pair named "{taken}" exists already' in reason

        await (await stack.engine.apply(stack.name, source(free), files=files)).outputs()
        assert [each["key_name"] for each in await SERVERS.list(session)] == [free]
        await leaves_nothing(stack, session)
        assert (await KEY_PAIRS.show(session, taken))["public_key"] == theirs
    finally:
        await KEY_PAIRS.delete(session, taken)


async def test_server_outlives_its_alias_and_changes_in_place(stack, session):
    aliased = template(server({"type": "My::Server"}))
    registry = {"resource_registry": {"My::Server": "OS::Nova::Server"}}
    await (await stack.engine.apply(stack.name, aliased, environments=[registry])).outputs()
    [made] = await SERVERS.list(session)
    await stack.apply(template(server()))
    assert [each["id"] for each in await SERVERS.list(session)] == [made["id"]]

    labels = {"name": "web", "tags": ["b", "a"], "metadata": {"ports": [80]}}
    rebuilt = {"user_data": "#!/bin/sh\n", "user_data_update_policy": "REBUILD"}
    await stack.apply(template(server(**labels, **rebuilt)))
    live = await SERVERS.show(session, made["id"])
    assert (live["name"], sorted(live["tags"])) == ("web", ["a", "b"])
    assert live["metadata"]["ports"] == "[80]"

    for verb, status in (stack.engine.suspend, "SUSPENDED"), (stack.engine.resume, "ACTIVE"):
        await (await verb(stack.name)).outputs()
        assert (await SERVERS.show(session, made["id"]))["status"] == status
    await leaves_nothing(stack, session)


async def test_ports_change_and_pass_to_a_successor(stack, session):
    async def ports():
        listed = await PORTS.list(session, device_id=stack.ids["server"])
        return {each["fixed_ips"][0]["ip_address"]: each for each in listed}

    port = part(
        "port", "OS::Neutron::Port", network=ref("net"), fixed_ips=[{"ip_address": "10.0.0.9"}]
    )
    prerequisites = NETWORK, ROUTED, port, part("ip", "OS::Nova::FloatingIP")
    own = {"subnet": ref("subnet"), "fixed_ip": "10.0.0.5", "floating_ip": ref("ip")}
    novas = {"network": ref("net"), "fixed_ip": "10.0.0.7", "tag": "back"}
    await stack.apply(template(*prerequisites, server(networks=[own, novas], tags=["a"])))
    before = await ports()
    assert before.keys() == {"10.0.0.5", "10.0.0.7"}

    pairs = {"allowed_address_pairs": [{"ip_address": "10.0.0.99"}]}
    networks = [own | {"port_extra_properties": pairs}, {"port": ref("port")}]
    await stack.apply(template(*prerequisites, server(networks=networks, tags=["a"])))
    after, first = await ports(), stack.ids["server"]
    assert after.keys() == {"10.0.0.5", "10.0.0.9"}
    assert after["10.0.0.5"]["id"] == before["10.0.0.5"]["id"]
    assert after["10.0.0.5"]["allowed_address_pairs"][0]["ip_address"] == "10.0.0.99"

    await stack.apply(template(*prerequisites, server(networks=networks, user_data="new")))
    assert stack.ids["server"] != first and (last := await ports()).keys() == after.keys()
    assert (await FLOATING_IPS.show(session, stack.ids["ip"]))["port_id"] == last["10.0.0.5"]["id"]
    await leaves_nothing(stack, session)


async def test_block_devices(stack, session):
    root = {"image": "tiny", "volume_size": 1, "delete_on_termination": True}
    root["volume_type"] = "__DEFAULT__"
    devices = [root, {"volume_id": ref("volume"), "boot_index": -1}]
    await stack.apply(template(volume(), server(image=None, block_device_mapping_v2=devices)))
    assert [each["status"] for each in await VOLUMES.list(session)] == ["in-use"] * 2

    legacy = [{"device_name": "vdb", "volume_id": ref("volume")}]
    await stack.apply(template(volume(), server(block_device_mapping=legacy)))
    await stack.apply(template(volume(read_only=True), server(block_device_mapping=legacy)))
    [live] = await VOLUMES.list(session)
    assert live["metadata"]["readonly"] == "True"
    assert [each["server_id"] for each in live["attachments"]] == [stack.ids["server"]]
    await leaves_nothing(stack, session)


async def test_a_suspended_stack_with_an_attachment_is_deleted(stack, session):
    document = template(server(), volume(), ATTACHED, outputs={"state": ["volume", "status"]})
    assert await stack.apply(document) == {"state": "in-use"}
    await (await stack.engine.suspend(stack.name)).outputs()
    assert (await SERVERS.show(session, stack.ids["server"]))["status"] == "SUSPENDED"
    await leaves_nothing(stack, session)


async def test_a_server_that_another_suspended_is_not_resumed(stack, session):
    await stack.apply(template(server(), volume(), ATTACHED))
    await act(session, id := stack.ids["server"], "suspend")
    await settled(session, SERVERS, id, "SUSPENDED")
    reason = await stack.refusal(template(server(), volume()))
    assert "in state SUSPENDED; get it running" in reason
    await leaves_nothing(stack, session)


async def test_a_shelved_server_gives_up_a_volume_and_takes_it_back(stack, session):
    await stack.apply(template(server(), volume(), ATTACHED))
    await act(session, stack.ids["server"], "shelve")
    await settled(session, SERVERS, stack.ids["server"], "SHELVED_OFFLOADED")
    relabelled = template(server(), volume(name="renamed"), ATTACHED)
    relabelled["resources"]["attachment"]["metadata"] = {"note": "new"}
    for document, status in (
        (relabelled, "reserved"),
        (template(server(), volume(name="renamed")), "available"),
        (relabelled, "in-use"),
    ):
        await stack.apply(document)
        live = await VOLUMES.show(session, stack.ids["volume"])
        assert (live["name"], live["status"]) == ("renamed", status)
    await leaves_nothing(stack, session)


async def test_a_servers_floating_ip_is_an_address_and_can_drift(stack, session):
    address = part("ip", "OS::Neutron::FloatingIP", floating_network="public")
    plugged = server(networks=[{"network": ref("net"), "floating_ip": ref("ip")}])
    outputs = {"inner": ["ip", "fixed_ip_address"], "all": ["server", "networks", ref("net")]}
    document = template(NETWORK, ROUTED, address, plugged, outputs=outputs)
    got = await stack.apply(document)
    live = await FLOATING_IPS.show(session, stack.ids["ip"])
    assert got["all"] == [got["inner"], live["floating_ip_address"]]

    await FLOATING_IPS.update(session, live["id"], {"port_id": None})
    assert await stack.changes(document) == {"server": "update"}
    await stack.apply(document, refresh=True)
    assert (await FLOATING_IPS.show(session, live["id"]))["port_id"] == live["port_id"]
    await leaves_nothing(stack, session)


async def test_a_root_volume_with_a_snapshot_outlasts_its_server(stack, session):
    root = {"image": "tiny", "volume_size": 1, "delete_on_termination": True}
    await stack.apply(template(server(image=None, block_device_mapping_v2=[root])))
    [id] = [each["id"] for each in await VOLUMES.list(session)]
    snapshot = (await SNAPSHOTS.create(session, {"volume_id": id, "force": True}))["id"]
    await settled(session, SNAPSHOTS, snapshot, "available")
    await stack.delete()
    assert await everything(session) == [f"volume {id}"]
    for collection, each in (SNAPSHOTS, snapshot), (VOLUMES, id):
        await collection.delete(session, each)
        await settled(session, collection, each, None)


async def test_a_rollback_gives_a_server_its_ports_and_its_volume_back(stack, session):
    def document(user_data):
        networks = [{"port": ref("port")}, {"network": ref("net"), "fixed_ip": "10.0.0.99"}]
        data = {"volume_id": ref("volume"), "device_name": "vdb", "boot_index": -1}
        own = server(networks=networks, block_device_mapping_v2=[data], user_data=user_data)
        return template(NETWORK, PORT, volume(), own)

    await stack.apply(document("old"))
    await stack.undo(document("new"))
    ports = await PORTS.list(session, device_id=stack.ids["server"])
    assert len(ports) == 2 and stack.ids["port"] in {each["id"] for each in ports}
    [attachment] = (await VOLUMES.show(session, stack.ids["volume"]))["attachments"]
    assert attachment["server_id"] == stack.ids["server"]
    assert attachment["device"] in ("/dev/vdb", "/dev/sdb")  # Nova chooses the bus
    await leaves_nothing(stack, session)


async def test_a_rollback_keeps_a_floating_ip(stack, session):
    address = part("ip", "OS::Neutron::FloatingIP", floating_network="public", port_id=ref("port"))
    await stack.apply(document := template(NETWORK, ROUTED, PORT, address))
    await stack.undo(document, replace=["ip"])
    assert (await FLOATING_IPS.show(session, stack.ids["ip"]))["port_id"] == stack.ids["port"]
    await leaves_nothing(stack, session)


async def test_a_key_pair_of_the_same_stack_is_not_called_missing(stack):
    key = part("key", "OS::Nova::KeyPair", name=stack.name)
    for name in ref("key"), stack.name:
        assert await stack.warnings(template(key, server(key_name=name))) == []
    [warning] = await stack.warnings(template(key, server({"depends_on": "key"}, key_name="other")))
    assert "must exist by the time" in warning


async def test_an_empty_name_or_zone_is_the_same_as_none(stack):
    empty = server(key_name="", availability_zone=""), volume(image="", availability_zone="")
    await stack.apply(template(*empty))
    assert await stack.changes(template(server(), volume())) == {}
