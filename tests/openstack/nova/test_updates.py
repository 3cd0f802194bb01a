"""An update gives what a fresh create would, or its plan is refused. These run on Nova too.

`Stack.change` also rolls each update back, and expects no drift after either.
"""

from stoker import plan_text
from stoker_openstack.apis.cinder import VOLUMES, Cinder
from stoker_openstack.apis.neutron import FLOATING_IPS, PORTS, SECURITY_GROUPS
from stoker_openstack.apis.nova import KEY_PAIRS, SERVERS, Nova
from tests.openstack.nova.support import NETWORK, PORT, ROUTED, part, ref, server, until, volume
from tests.openstack.nova.test_stacks import ATTACHED
from tests.openstack.stacks import template

ON_NETWORK = [{"network": ref("net")}]
IP = part("ip", "OS::Neutron::FloatingIP", floating_network="public")
ASSOCIATED = part(
    "link", "OS::Nova::FloatingIPAssociation", floating_ip=ref("ip"), server_id=ref("server")
)


def named(name, written):
    """Give a part another name."""
    return f'{{"{name}":{written.partition(":")[2]}'


def group(name):
    return part(name, "OS::Neutron::SecurityGroup")


def subnet(cidr, name="subnet", **more):
    return part(name, "OS::Neutron::Subnet", network=ref("net"), cidr=cidr, **more)


def data(*names):
    return [{"volume_id": ref(name), "boot_index": -1} for name in names]


async def port_of(session, stack, name="server"):
    [port] = await PORTS.list(session, device_id=stack.ids[name])
    return port


async def leads_to(session, stack, name="ip"):
    return (await FLOATING_IPS.show(session, stack.ids[name]))["fixed_ip_address"]


async def holder(session, stack, name):
    [attachment] = (await VOLUMES.show(session, stack.ids[name]))["attachments"]
    return attachment["server_id"]


async def test_nothing_is_destroyed_for_a_spelling(stack, session):
    def document(groups, root, key={}, disk={}, mount=None, **more):  # noqa: B006
        devices = [{"image": "tiny", "volume_size": 1, "delete_on_termination": True} | root]
        own = {
            "networks": ON_NETWORK,
            "security_groups": [*map(ref, groups)],
            "key_name": ref("key"),
        }
        return template(
            *(NETWORK, group("a"), group("b"), volume(**disk)),
            part("key", "OS::Nova::KeyPair", name=stack.name, **key),
            server(image=None, block_device_mapping_v2=devices, **own, **more),
            part(
                "attachment",
                "OS::Cinder::VolumeAttachment",
                instance_uuid=ref("server"),
                volume_id=ref("volume"),
                mountpoint=mount,
            ),
        )

    await stack.apply(plain := document("ab", {}))
    ids = stack.ids
    written = document(
        "bab",
        {
            "boot_index": 0,
            "device_name": "/dev/vda",
            "device_type": "disk",
            "volume_type": "__DEFAULT__",
        },
        {"type": "ssh", "public_key": (await KEY_PAIRS.show(session, stack.name))["public_key"]},
        {"availability_zone": "nova", "scheduler_hints": {}},
        (await VOLUMES.show(session, ids["volume"]))["attachments"][0]["device"],
        availability_zone="nova",
        config_drive=False,
        diskConfig="MANUAL",
        scheduler_hints={},
    )
    for each in written, plain:
        assert await stack.steps(each) == {}
        await stack.apply(each)
    assert stack.ids == ids


async def test_a_rebuild_is_destruction(stack):
    await stack.apply(template(server(user_data_update_policy="REBUILD")))
    rebuilt = template(server(user_data_update_policy="REBUILD", user_data="new"))
    assert await stack.steps(rebuilt) == {"server": "update, erase"}
    assert await stack.steps(
        template(server(user_data_update_policy="IGNORE", user_data="new"))
    ) == {"server": "update"}


async def test_what_is_bound_to_fail_is_refused_before_a_server_is_deleted(stack):
    def document(disk={}, **more):  # noqa: B006
        devices = [{"volume_id": ref("volume")}]
        root = volume(image="tiny", **disk)
        return template(root, server(image=None, block_device_mapping_v2=devices, **more))

    await stack.apply(document())
    for wrong, reason in (
        (document(availability_zone="nvoa"), 'Nova has no zone "nvoa"; it has nova'),
        (document({"availability_zone": "nvoa"}), 'Cinder has no zone "nvoa"'),
        (document(user_data="x" * 60_000), "Nova allows 65535"),
        (document(user_data="x", metadata={"note": "x" * 256}), "255 characters"),
        (document({"read_only": True}), "boots from it"),
    ):
        assert reason in await stack.refusal(wrong)


async def test_a_resize_cannot_shrink_a_disk(stack):
    await stack.apply(template(server(flavor="m1.small")))
    assert "cannot shrink its root disk from 20 GiB to 1" in await stack.refusal(template(server()))
    await stack.apply(template(server(flavor_update_policy="REPLACE")))


async def test_a_floating_ip_follows_its_server_to_a_new_port(stack, session):
    def document(address):
        plugged = server(networks=[ON_NETWORK[0] | {"fixed_ip": address}])
        return template(NETWORK, ROUTED, IP, ASSOCIATED, plugged)

    await stack.apply(document("10.0.0.11"))
    assert await stack.change(document("10.0.0.12")) == set()
    assert await leads_to(session, stack) == "10.0.0.12"


async def test_a_subnet_is_renumbered_under_servers(stack, session):
    def document(cidr):
        second = named(
            "second", server(networks=[{"subnet": ref("subnet"), "floating_ip": ref("other")}])
        )
        parts = NETWORK, ROUTED, subnet(cidr), IP, named("other", IP), ASSOCIATED, second
        outputs = {"first": ["server", "first_address"]}
        return template(*parts, server(networks=ON_NETWORK), outputs=outputs)

    await stack.apply(document("10.0.0.0/24"))
    for cidr in "10.1.0.0/24", "10.1.0.0/23":
        assert await stack.change(document(cidr)) == {"subnet", "uplink"}
        for name, ip in ("server", "ip"), ("second", "other"):
            [held] = (await port_of(session, stack, name))["fixed_ips"]
            assert held == {
                "subnet_id": stack.ids["subnet"],
                "ip_address": await leads_to(session, stack, ip),
            }
        assert await stack.apply(document(cidr)) == {"first": await leads_to(session, stack)}


async def test_a_server_follows_its_networks_subnets_name_and_filtering(stack, session):
    def document(*more, **network):
        net, outputs = part("net", "OS::Neutron::Net", **network), {"all": ["server", "networks"]}
        return template(NETWORK, net, server(networks=ON_NETWORK), *more, outputs=outputs)

    await stack.apply(document())
    before = await port_of(session, stack)
    six = subnet("fd00::/64", "six", ip_version=6)
    outputs = await stack.apply(document(six, name=stack.name, port_security_enabled=False))
    live = await port_of(session, stack)
    assert (len(outputs["all"][stack.name]), live["port_security_enabled"]) == (2, False)
    await stack.apply(document())
    live = await port_of(session, stack)
    assert all(live[key] == before[key] for key in ("id", "fixed_ips", "security_groups"))


async def test_a_server_shows_the_new_address_of_its_port(stack, session):
    def document(address):
        port = part(
            "port", "OS::Neutron::Port", network=ref("net"), fixed_ips=[{"ip_address": address}]
        )
        plugged = server(networks=[{"port": ref("port"), "floating_ip": ref("ip")}])
        return template(
            NETWORK, ROUTED, IP, port, plugged, outputs={"first": ["server", "first_address"]}
        )

    await stack.apply(document("10.0.0.5"))
    assert await stack.apply(document("10.0.0.6")) == {"first": "10.0.0.6"}
    assert await leads_to(session, stack) == "10.0.0.6"


async def test_servers_trade_ports_addresses_floating_ips_and_volumes(stack, session):
    def document(first, second):
        def one(name, number):
            networks = [{"port": ref(f"port{number}")}]
            networks += [
                ON_NETWORK[0] | {"fixed_ip": f"10.0.0.1{number}", "floating_ip": ref(f"ip{number}")}
            ]
            return named(
                name, server(networks=networks, block_device_mapping_v2=data(f"volume{number}"))
            )

        parts = [
            each
            for n in (1, 2)
            for each in (
                part(
                    f"port{n}",
                    "OS::Neutron::Port",
                    network=ref("net"),
                    fixed_ips=[{"ip_address": f"10.0.0.2{n}"}],
                ),
                named(f"ip{n}", IP),
                named(f"volume{n}", volume()),
            )
        ]
        return template(NETWORK, ROUTED, *parts, one("a", first), one("b", second))

    await stack.apply(document(1, 2))
    assert await stack.change(document(2, 1)) == set()
    ports = await PORTS.list(session, device_id=stack.ids["a"])
    assert {each["fixed_ips"][0]["ip_address"] for each in ports} == {"10.0.0.12", "10.0.0.22"}
    assert await leads_to(session, stack, "ip2") == "10.0.0.12"
    assert await holder(session, stack, "volume2") == stack.ids["a"]


async def test_a_volume_passes_between_a_mapping_and_an_attachment(stack, session):
    await stack.apply(mapped := template(volume(), server(block_device_mapping_v2=data("volume"))))
    for document in template(volume(), server(), ATTACHED), mapped:
        assert await stack.change(document) == set()
        assert await holder(session, stack, "volume") == stack.ids["server"]


async def test_a_port_with_a_mac_address_is_replaced_under_its_server(stack, session):
    port = part("port", "OS::Neutron::Port", network=ref("net"), mac_address="fa:16:3e:00:00:07")
    await stack.apply(document := template(NETWORK, port, server(networks=[{"port": ref("port")}])))
    assert await stack.change(document, replace=["port"]) == {"port"}
    assert (await port_of(session, stack))["id"] == stack.ids["port"]


async def test_a_tag_is_set_by_attaching_the_port_again(stack, session):
    await stack.apply(template(NETWORK, PORT, server(networks=[{"port": ref("port")}])))
    tagged = server(networks=[{"port": ref("port"), "tag": "front"}])
    assert await stack.change(template(NETWORK, PORT, tagged)) == set()
    path = SERVERS.url(stack.ids["server"], "os-interface")
    [attached] = (await session.client(Nova).get(path, version="2.70"))["interfaceAttachments"]
    assert attached["tag"] == "front"


async def test_groups_change_in_place_and_check_sees_them_weaken(stack, session):
    def document(*groups):
        plugged = server(networks=ON_NETWORK, security_groups=[*map(ref, groups)])
        return template(NETWORK, group("a"), group("b"), plugged)

    await stack.apply(document("a"))
    assert await stack.change(document("b")) == set()
    assert (await port_of(session, stack))["security_groups"] == [stack.ids["b"]]
    await stack.apply(document())
    before = await port_of(session, stack)
    assert before["security_groups"] == [await SECURITY_GROUPS.find(session, "default")]
    for weaker in (
        {"security_groups": [stack.ids["a"]]},
        {"security_groups": [], "port_security_enabled": False},
        {"allowed_address_pairs": [{"ip_address": "10.0.0.0/8"}]},
    ):
        await PORTS.update(session, before["id"], weaker)
        assert (await stack.drift()).keys() == {"server"}
        await stack.apply(document(), refresh=True)
        live = await port_of(session, stack)
        assert all(live[key] == before[key] for key in (*weaker, "id"))


async def test_an_update_keeps_the_keys_and_tags_that_another_tool_added(stack, session):
    def document(key):
        return template(server(metadata={key: "x"}, tags=[key]), volume(metadata={key: "x"}))

    await stack.apply(document("old"))
    ids, nova, theirs = stack.ids, session.client(Nova), {"metadata": {"backup": "nightly"}}
    await nova.post(SERVERS.url(ids["server"], "metadata"), theirs)
    await nova.put(SERVERS.url(ids["server"], "tags"), {"tags": ["old", "theirs"]}, version="2.26")
    await session.client(Cinder).post(VOLUMES.url(ids["volume"], "metadata"), theirs)
    await (await stack.engine.apply(stack.name, document("new"))).outputs()
    for kind, name in (VOLUMES, "volume"), (SERVERS, "server"):
        live = await kind.show(session, ids[name])
        assert live["metadata"].keys() - {"stoker"} == {"new", "backup"}
    assert sorted(live["tags"]) == ["new", "theirs"]


async def test_an_update_in_place_lists_nothing_for_what_reads_its_addresses(stack):
    def document(role):
        address = {"get_attr": ["server", "networks", ref("net"), 0]}
        route = {"router_id": ref("router"), "destination": "10.9.0.0/24", "nexthop": address}
        plugged = server(networks=ON_NETWORK, metadata={"role": role})
        return template(NETWORK, ROUTED, plugged, part("route", "OS::Neutron::ExtraRoute", **route))

    await stack.apply(document("web"))
    assert await stack.steps(document("mail")) == {"server": "update"}


async def test_an_instance_changes_in_place_and_its_attachment_follows_a_new_one(stack, session):
    def document(groups, tags, user_data="", cidr="10.0.0.0/24"):
        pairs = [{"Key": key, "Value": "x"} for key in tags]
        own = {"SubnetId": ref("subnet"), "SecurityGroups": [*map(ref, groups)], "Tags": pairs}
        ends = {"InstanceId": ref("server"), "VolumeId": ref("volume"), "Device": "/dev/vdb"}
        return template(
            *(NETWORK, ROUTED, subnet(cidr), group("a"), group("b")),
            part(
                "server",
                "AWS::EC2::Instance",
                ImageId="tiny",
                InstanceType="m1.tiny",
                UserData=user_data,
                **own,
            ),
            part("volume", "AWS::EC2::Volume", AvailabilityZone="nova", Size=1, Tags=pairs),
            part("attachment", "AWS::EC2::VolumeAttachment", **ends),
            part("ip", "AWS::EC2::EIP", InstanceId=ref("server")),
        )

    await stack.apply(document("ab", "xy"))
    assert await stack.steps(document("ba", "yx")) == {}
    assert await stack.change(document("b", "xy", cidr="10.0.0.0/23")) == {"subnet", "uplink"}
    assert await stack.change(document("b", "xy", "new", cidr="10.0.0.0/23")) == {"server"}
    assert await holder(session, stack, "volume") == stack.ids["server"]
    [held] = (await port_of(session, stack))["fixed_ips"]
    assert await leads_to(session, stack) == held["ip_address"]


async def test_an_attachment_follows_a_name_to_the_volume_that_now_has_it(stack, session):
    ends = {"instance_uuid": ref("server"), "volume_id": stack.name}
    rest = NETWORK, server(), part("attachment", "OS::Cinder::VolumeAttachment", **ends)
    await stack.apply(template(*rest, disk := volume(name=stack.name)))
    await stack.apply(template(*rest, named("renamed", disk)))
    assert await holder(session, stack, "renamed") == stack.ids["server"]


async def test_a_subnet_is_replaced_under_the_port_that_a_vanished_server_has_left(stack, session):
    def document(cidr):
        return template(NETWORK, subnet(cidr), server(networks=[{"subnet": ref("subnet")}]))

    await stack.apply(document("10.0.0.0/24"))
    await SERVERS.delete(session, id := stack.ids["server"])

    async def is_gone():
        return all(each["id"] != id for each in await SERVERS.list(session))

    await until(is_gone)
    await stack.apply(document("10.0.0.0/23"), refresh=True)
    assert len(await PORTS.list(session, network_id=stack.ids["net"])) == 1


async def test_an_update_that_cannot_work_is_refused_though_it_may_be_a_replacement(stack):
    def document(flavor):
        own = {"flavor": flavor, "key_name": ref("key")}
        return template(NETWORK, part("key", "OS::Nova::KeyPair", name=stack.name), server(**own))

    await stack.apply(document("m1.small"))
    refusal = await stack.refusal(document("m1.tiny"), replace=["key"])
    assert "a resize cannot shrink its root disk" in refusal


async def test_a_subnet_is_replaced_under_a_port_that_was_detached_by_hand(stack, session):
    def document(cidr):
        return template(NETWORK, subnet(cidr), server(networks=[{"subnet": ref("subnet")}]))

    await stack.apply(document("10.0.0.0/24"))
    port = (await port_of(session, stack))["id"]
    await session.client(Nova).delete(SERVERS.url(stack.ids["server"], "os-interface", port))

    async def is_detached():
        return not (await PORTS.show(session, port))["device_id"]

    await until(is_detached)
    await stack.apply(document("10.0.0.0/23"), refresh=True)
    assert (await port_of(session, stack))["id"] != port


async def test_a_plan_shows_a_name_beside_its_id(stack):
    await stack.apply(template(server()))
    shown = plan_text(await stack.plan(template(server(flavor="m1.small"))))
    [line] = (each for each in shown.splitlines() if each.strip().startswith("flavor:"))
    assert "m1.tiny" in line and "m1.small" in line
