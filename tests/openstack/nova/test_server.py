"""Servers, where the fake must misbehave or show what it was asked."""

import base64
from collections import Counter

import anyio
import pytest

from stoker import StackFailed
from stoker_openstack.apis.glance import IMAGES
from stoker_openstack.apis.neutron import PORTS
from stoker_openstack.apis.nova import SERVERS, act
from tests.openstack.fake.cinder import FakeCinder
from tests.openstack.fake.glance import FakeGlance
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.fake.nova import FakeNova
from tests.openstack.nova.support import NETWORK, PORT, ROUTED, part, ref, server, settled, volume
from tests.openstack.stacks import Stack, template

ON_SUBNET = [{"subnet": ref("subnet")}]
ON_NETWORK = [{"network": ref("net")}]
BACK = """
back: {type: OS::Neutron::Net}
back_subnet:
  type: OS::Neutron::Subnet
  properties: {network: {get_resource: back}, cidr: 10.1.0.0/24}
"""


@pytest.fixture
def nova(fake):
    return fake[FakeNova]


def only(nova):
    [instance] = nova.servers.values()
    return instance


def ports(fake, stack):
    return fake[FakeNeutron].where("ports", device_id=stack.ids["server"])


async def test_servers_that_build_together_share_their_polls(stack, fake):
    member = {"image": "tiny", "flavor": "m1.tiny", "networks": ON_NETWORK}
    definition = {"type": "OS::Nova::Server", "properties": member}
    group = part("group", "OS::Heat::ResourceGroup", count=20, resource_def=definition)
    await (await stack.engine.apply(stack.name, template(NETWORK, group))).outputs()
    calls = Counter(fake.calls())
    assert calls["POST /v2.1/servers"] == 20
    assert sum(count for call, count in calls.items() if call.startswith("GET /v2.1/servers")) < 10
    assert calls["GET /v2.0/ports"] < 5
    assert not any("remote-consoles" in call for call in calls)


@pytest.mark.parametrize(
    ("before", "after", "actions"),
    [
        ({}, {"image": "other"}, ["rebuild"]),
        ({}, {"image": "other", "flavor": "m1.small"}, ["resize", "confirmResize", "rebuild"]),
        ({}, {"image": "other", "admin_pass": "s3cret"}, ["rebuild"]),
        ({}, {"admin_pass": "s3cret"}, ["changePassword"]),
        ({}, {"flavor": "1"}, []),
        ({"user_data_update_policy": "IGNORE"}, {"user_data": "x"}, []),
        ({"user_data_update_policy": "REBUILD"}, {"user_data": "x"}, ["rebuild"]),
        ({}, {"user_data": "x"}, None),
        ({"image_update_policy": "REPLACE"}, {"image": "other"}, None),
        ({"flavor_update_policy": "REPLACE"}, {"flavor": "m1.small"}, None),
        ({}, {"config_drive": True}, None),
    ],
)
async def test_update_policies(stack, fake, nova, before, after, actions):
    """With no actions given, the server is to be replaced."""
    fake[FakeGlance].add_image("other")
    await stack.apply(template(server(**before)))
    first = only(nova)
    await stack.apply(template(server(**before, **after)))
    assert (only(nova) is first) == (actions is not None)
    assert [name for name, _ in only(nova).actions] == (actions or [])


async def test_a_rebuild_carries_what_the_new_disk_needs(stack, fake, nova):
    other = fake[FakeGlance].add_image("other")
    given = {"admin_pass": "s3cret", "personality": {"/etc/motd": "é"}}
    given["image_update_policy"] = "REBUILD_PRESERVE_EPHEMERAL"
    await stack.apply(template(server(**given)))
    await stack.apply(template(server(**given, image="other")))
    files = [{"path": "/etc/motd", "contents": "w6k="}]
    wanted = {"imageRef": other, "adminPass": "s3cret", "personality": files}
    assert only(nova).actions == [("rebuild", wanted | {"preserve_ephemeral": True})]


async def test_a_rebuild_with_user_data_and_files_is_refused_before_any_change(stack, nova):
    given = {"personality": {"/etc/motd": "hi"}, "user_data_update_policy": "REBUILD"}
    await stack.apply(template(server(**given)))
    reason = await stack.refusal(template(server(**given, user_data="x", flavor="m1.small")))
    assert '"personality" and new "user_data"' in reason and only(nova).actions == []


async def test_a_resize_that_nova_drops_fails_and_is_tried_again(stack, nova):
    await stack.apply(template(server()))
    nova.failing = {"resize"}
    assert "could not resize" in await stack.failure(template(server(flavor="m1.small")))
    nova.failing = set()
    await stack.apply(template(server(flavor="m1.small")))
    assert (only(nova).flavor, only(nova).status) == ("2", "ACTIVE")


async def test_a_rebuild_mends_a_server_in_error(stack, fake, nova):
    fake[FakeGlance].add_image("other")
    await stack.apply(template(server()))
    only(nova).status = "ERROR"
    await stack.apply(template(server(image="other")))
    assert only(nova).status == "ACTIVE"


@pytest.mark.parametrize("fault", ["build", "quota"])
async def test_a_failed_create_leaves_no_port_and_no_volume(stack, fake, nova, fault):
    nova.failing = {fault}
    root = {"image": "tiny", "volume_size": 1}
    broken = server(image=None, block_device_mapping_v2=[root], networks=ON_SUBNET)
    reason = await stack.failure(template(NETWORK, broken))
    assert ("No valid host" if fault == "build" else "Quota exceeded") in reason
    assert any(each.startswith("port") for each in fake.leftovers())
    await stack.delete()
    assert fake.leftovers() == []


@pytest.mark.parametrize("fault", ["build", "quota"])
async def test_a_server_outlives_a_successor_that_cannot_be_made(stack, nova, fault):
    def document(user_data):
        return template(
            NETWORK, PORT, server(networks=[{"port": ref("port")}], user_data=user_data)
        )

    await stack.apply(document("old"))
    nova.failing = {fault}
    run = await stack.engine.apply(stack.name, document("new"), rollback=True)
    assert (await run.wait()).status == "ROLLBACK_COMPLETE"
    assert only(nova).id == stack.ids["server"]
    assert await stack.changes(document("old")) == {}


async def test_a_volume_that_the_template_keeps_is_named_when_it_is_left(stack, fake):
    root = {"image": "tiny", "volume_size": 1}
    await stack.apply(template(server(image=None, block_device_mapping_v2=[root])))
    [id] = fake[FakeCinder].volumes
    run = await stack.engine.delete(stack.name)
    assert any([f"the volume {id} stays" in each.reason async for each in run.events()])
    assert fake.leftovers() == [f"volume {id}"]


async def test_a_boot_volume_passes_to_a_successor(stack, fake, nova):
    def booting(**more):
        devices = [{"volume_id": ref("volume")}]
        return template(
            volume(image="tiny"), server(image=None, block_device_mapping_v2=devices, **more)
        )

    await stack.apply(booting())
    first = stack.ids["server"]
    await stack.apply(booting(user_data="new"))
    assert only(nova).id != first and [*only(nova).volumes] == [stack.ids["volume"]]


async def test_a_volume_of_the_stack_does_not_go_with_its_server(stack, fake, nova):
    def booting(**more):
        devices = [{"volume_id": ref("volume"), "delete_on_termination": True}]
        return template(
            volume(image="tiny"), server(image=None, block_device_mapping_v2=devices, **more)
        )

    await stack.apply(booting())
    await stack.apply(booting(user_data="new"))
    assert [*only(nova).volumes] == [*fake[FakeCinder].volumes] == [stack.ids["volume"]]
    await stack.apply(template(volume(image="tiny")))
    assert [*fake[FakeCinder].volumes] == [stack.ids["volume"]]


async def test_a_volume_that_nova_would_delete_is_not_freed_by_a_delete(stack, fake, nova):
    def booting(id, **more):
        devices = [{"volume_id": id, "delete_on_termination": True}]
        return server(image=None, block_device_mapping_v2=devices, **more)

    other = Stack(stack.engine)
    await other.apply(template(volume(image="tiny")))
    await stack.apply(template(booting(other.ids["volume"])))
    reason = await stack.refusal(template(booting(other.ids["volume"], user_data="new")))
    assert "would delete the volume too" in reason


async def test_an_old_nova_that_would_delete_a_volume_of_the_stack_is_not_asked_to(stack, nova):
    nova.microversions = ("2.1", "2.79")
    devices = [{"volume_id": ref("volume"), "delete_on_termination": True}]
    root = volume(image="tiny")
    await stack.apply(template(root, server(image=None, block_device_mapping_v2=devices)))
    assert "Nova would delete the volume" in await stack.refusal(template(root))


async def test_swap_and_ephemeral_disks_follow_the_image(stack, nova):
    devices = [{"swap_size": 64}, {"ephemeral_size": 1, "ephemeral_format": "xfs"}]
    await stack.apply(template(server(block_device_mapping_v2=devices)))
    sent = only(nova).request["block_device_mapping_v2"]
    assert [
        (each["boot_index"], each.get("guest_format"), each.get("volume_size")) for each in sent
    ] == [
        (0, None, None),
        (-1, "swap", 64),
        (-1, "xfs", 1),
    ]


async def test_a_soft_delete_is_forced(stack, fake, nova):
    nova.soft_deletes = True
    await stack.apply(template(NETWORK, server(networks=ON_SUBNET)))
    await stack.delete()
    assert fake.leftovers() == []


async def test_a_port_that_nova_did_not_free_is_deleted(stack, fake, nova):
    await stack.apply(template(NETWORK, server(networks=ON_SUBNET)))
    nova.servers.clear()
    await stack.delete()
    assert fake.leftovers() == []


async def test_a_port_that_someone_else_attached_stays(stack, fake, nova):
    await stack.apply(template(NETWORK, BACK, server(networks=ON_NETWORK)))
    neutron, id = fake[FakeNeutron], stack.ids["server"]
    theirs = neutron.add("ports", only(nova).project, network_id=stack.ids["net"], device_id=id)
    await stack.apply(template(NETWORK, BACK, server(networks=[{"network": ref("back")}])))
    assert [each["network_id"] for each in ports(fake, stack)] == [
        stack.ids["net"],
        stack.ids["back"],
    ]
    assert theirs in ports(fake, stack)
    neutron.remove("ports", theirs["id"])


async def test_networks_go_to_none_and_back_to_the_only_one(stack, fake):
    group = part("group", "OS::Neutron::SecurityGroup")
    after = {"depends_on": "subnet"}
    for networks, count in (
        (None, 1),
        ([{"allocate_network": "none"}], 0),
        ([{"allocate_network": "auto"}], 1),
    ):
        wanted = server(after, networks=networks, security_groups=[ref("group")], tags=["a"])
        await stack.apply(template(NETWORK, group, wanted))
        assert [each["security_groups"] for each in ports(fake, stack)] == [
            [stack.ids["group"]]
        ] * count
    await stack.delete()
    assert fake.leftovers() == []


async def test_port_properties_that_are_removed_go_back(stack, fake):
    extra = {"port_security_enabled": False, "admin_state_up": False}
    await stack.apply(
        template(NETWORK, server(networks=[ON_SUBNET[0] | {"port_extra_properties": extra}]))
    )
    [port] = ports(fake, stack)
    assert extra.items() <= port.items()
    await stack.apply(template(NETWORK, server(networks=ON_SUBNET)))
    assert ports(fake, stack) == [port]
    assert port["admin_state_up"] and port["port_security_enabled"] and port["security_groups"]


async def test_a_given_port_loses_its_floating_ip_with_the_server(stack, fake):
    prerequisites = NETWORK, ROUTED, PORT, part("ip", "OS::Nova::FloatingIP")
    networks = [{"port": ref("port"), "floating_ip": ref("ip")}]
    for data in ("first", "second"):
        await stack.apply(template(*prerequisites, server(networks=networks, user_data=data)))
        [address] = fake[FakeNeutron].objects["floatingips"].values()
        assert address["port_id"] == stack.ids["port"]
    await stack.apply(template(*prerequisites))
    assert address["port_id"] is None


async def test_drift_is_seen_and_mended(stack, fake, nova):
    wanted = template(
        NETWORK,
        server(name="web", tags=["a"], metadata={"n": 1}, networks=ON_SUBNET, flavor="m1.small"),
    )
    await stack.apply(wanted)
    only(nova).set(name="other", tags=[], metadata={"n": "2", "m": "3"}, flavor="1")
    fake[FakeNeutron].remove("ports", ports(fake, stack)[0]["id"])
    [step] = (await stack.plan(wanted, refresh=True)).steps
    assert step.reason == "flavor, metadata, name, networks, tags changed"
    await stack.apply(wanted, refresh=True)
    live = only(nova)
    assert (live.name, live.tags, live.metadata, live.flavor) == ("web", ["a"], {"n": "1"}, "2")
    assert len(ports(fake, stack)) == 1


async def test_a_server_with_no_token_is_imported_with_its_port(stack, session, fake):
    await stack.apply(template(NETWORK))
    port = await PORTS.create(session, {"network_id": stack.ids["net"], "name": "server-port-0"})
    body = {"name": "web", "flavorRef": "1", "imageRef": await IMAGES.find(session, "tiny")}
    id = (await SERVERS.create(session, body | {"networks": [{"port": port["id"]}]}))["id"]
    await settled(session, SERVERS, id, "ACTIVE")
    before = len(fake.requests)
    await stack.apply(template(NETWORK, server(networks=ON_SUBNET)), imports={"server": id})
    assert [each for each in fake.calls()[before:] if not each.startswith("GET")] == []
    await stack.delete()
    assert fake.leftovers() == []


async def test_a_stopped_server_stays_so_through_a_suspend(stack, session, nova):
    await stack.apply(template(server()))
    await act(session, only(nova).id, "os-stop")
    for verb in (stack.engine.suspend, stack.engine.resume):
        await (await verb(stack.name)).outputs()
    assert only(nova).status == "SHUTOFF"


async def test_addresses(stack, fake):
    outputs = {name: ["server", name] for name in ("addresses", "networks", "first_address")}
    got = await stack.apply(template(NETWORK, server(networks=ON_NETWORK), outputs=outputs))
    [port] = ports(fake, stack)
    network, address = (
        fake[FakeNeutron].get("networks", port["network_id"]),
        port["fixed_ips"][0]["ip_address"],
    )
    assert got["networks"] == {network["name"]: [address], network["id"]: [address]}
    [entry] = got["addresses"][network["name"]]
    assert (entry["addr"], entry["version"], entry["port"]) == (address, 4, port["id"])
    assert (entry["subnets"][0]["cidr"], entry["network"]["description"]) == ("10.0.0.0/24", "")
    assert got["first_address"] == address


async def test_console_urls_are_fetched_for_the_run_that_makes_the_server(stack):
    got = await stack.apply(template(server(), outputs={"urls": ["server", "console_urls"]}))
    assert got["urls"]["novnc"].startswith("https://vnc.cloud.test/")
    assert got["urls"]["serial"] == "not available: Unavailable console type serial."


async def test_a_config_is_given_by_reference_and_a_group_by_hint(stack, nova):
    config = part("config", "OS::Heat::SoftwareConfig", config="#!/bin/sh\necho é\n")
    group = part("group", "OS::Nova::ServerGroup")
    given = server(
        user_data=ref("config"), user_data_format="RAW", scheduler_hints={"group": ref("group")}
    )
    await stack.apply(template(config, group, given))
    assert base64.b64decode(only(nova).request["user_data"]).decode() == "#!/bin/sh\necho é\n"
    assert only(nova).request["hints"] == {"group": stack.ids["group"]}


async def test_a_config_that_the_api_holds_is_given_by_its_id(stack, nova, monkeypatch):
    async def get(self, config_id):
        return {"config": "#!/bin/sh\n"} if config_id == "c0ffee" else None

    monkeypatch.setattr("stoker.plugin.SoftwareConfigs.get", get)
    await stack.apply(template(server(user_data="c0ffee", user_data_format="RAW")))
    assert base64.b64decode(only(nova).request["user_data"]) == b"#!/bin/sh\n"


async def test_a_made_up_name_fits_a_host_name(stack, nova):
    stack.name = "s" * 100
    await stack.apply(template(server()))
    assert len(only(nova).name) == 53


async def test_it_is_deleted_only_once_its_snapshot_has_data(stack, fake, nova):
    await stack.apply(template(server({"deletion_policy": "Snapshot"})))
    nova.failing = {"createImage"}
    with pytest.raises(StackFailed, match="the server is kept"):
        await stack.delete()
    assert only(nova).status == "ACTIVE"
    nova.failing = set()
    await stack.delete()
    _, image = fake[FakeGlance].images.values()
    assert (image["status"], nova.servers) == ("active", {})


async def test_it_waits_for_a_subnet_that_another_stack_is_making(stack, fake):
    network = Stack(stack.engine)
    named = "net: {type: OS::Neutron::Net, properties: {name: late}}"
    await network.apply(template(named))
    run = await stack.engine.apply(stack.name, template(server(networks=[{"network": "late"}])))
    await anyio.sleep(10)
    await network.apply(template(NETWORK, named))
    await run.outputs()
    assert len(fake[FakeNeutron].where("ports", network_id=network.ids["net"])) == 1


@pytest.mark.parametrize("build_time", [20, 10_000])
async def test_a_delete_during_the_build_leaves_no_port(stack, fake, nova, build_time):
    nova.build_time = build_time
    wanted = server(networks=[*ON_NETWORK, *ON_SUBNET, {"port": ref("port")}])
    await stack.engine.apply(stack.name, template(NETWORK, PORT, wanted))
    await anyio.sleep(10)
    instance = only(nova)
    await stack.delete()
    assert instance.status == ("ACTIVE" if build_time == 20 else "BUILD")
    assert fake.leftovers() == []


async def test_addresses_have_a_floating_ip_that_nova_has_not_heard_of(stack, nova):
    nova.failing.add("notifications")
    address = part("ip", "OS::Neutron::FloatingIP", floating_network="public")
    plugged = server(networks=[{"network": ref("net"), "floating_ip": ref("ip")}])
    outputs = {
        "own": ["ip", "floating_ip_address"],
        "second": ["server", "addresses", ref("net"), 1, "addr"],
    }
    got = await stack.apply(template(NETWORK, ROUTED, address, plugged, outputs=outputs))
    assert got["second"] == got["own"]


async def test_what_has_failed_passes_no_check(stack, nova, fake):
    document = template(server(), volume())
    await stack.apply(document)
    only(nova).status = "ERROR"
    fake[FakeCinder].volumes[stack.ids["volume"]]["status"] = "error"
    with pytest.raises(StackFailed) as caught:
        await (await stack.engine.check(stack.name)).outputs()
    reasons = {each.path: each.reason for each in caught.value.failures}
    assert "state ERROR" in reasons["server"] and "--replace server" in reasons["server"]
    assert "state error" in reasons["volume"]

    assert await stack.changes(document) == {}
    await stack.apply(document, replace=["server", "volume"], refresh=True)
    assert only(nova).status == "ACTIVE"
