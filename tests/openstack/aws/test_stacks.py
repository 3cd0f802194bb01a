"""The EC2 types together, judged by what the services then hold. These run on the real ones too."""

from stoker_openstack.apis.cinder import SNAPSHOTS, VOLUMES
from stoker_openstack.apis.neutron import FLOATING_IPS, PORTS, SECURITY_GROUPS
from tests.openstack.neutron.test_agreement import making
from tests.openstack.nova.support import NETWORK, PORT, ROUTED, everything, part, ref, settled
from tests.openstack.stacks import template


def instance(**properties):
    return part("web", "AWS::EC2::Instance", ImageId="tiny", InstanceType="m1.tiny", **properties)


async def test_an_instance_with_volumes_moves_to_a_port_with_its_address(stack, session):
    prerequisites = (
        *(NETWORK, ROUTED, PORT, part("ip", "AWS::EC2::EIP")),
        part("data", "AWS::EC2::Volume", AvailabilityZone="nova", Size=1),
    )
    outputs = {"private": ["web", "PrivateIp"], "zone": ["web", "AvailabilityZone"]}

    async with making(session) as make:
        source = (await make(VOLUMES, size=1))["id"]
        await settled(session, VOLUMES, source, "available")
        snapshot = (await SNAPSHOTS.create(session, {"volume_id": source}))["id"]
        await settled(session, SNAPSHOTS, snapshot, "available")
        disks = {
            "Volumes": [{"Device": "/dev/vdc", "VolumeId": ref("data")}],
            "BlockDeviceMappings": [{"DeviceName": "vdb", "Ebs": {"SnapshotId": snapshot}}],
        }

        link = part("link", "AWS::EC2::EIPAssociation", EIP=ref("ip"), InstanceId=ref("web"))
        web = instance(SubnetId=ref("subnet"), **disks)
        got = await stack.apply(template(*prerequisites, web, link, outputs=outputs))
        address = await FLOATING_IPS.show(session, stack.ids["ip"])
        assert got == {"private": address["fixed_ip_address"], "zone": "nova"}
        assert [each["status"] for each in await VOLUMES.list(session)].count("in-use") == 2

        ends = {
            "AllocationId": {"get_attr": ["ip", "AllocationId"]},
            "NetworkInterfaceId": ref("port"),
        }
        web = instance(
            NetworkInterfaces=[{"NetworkInterfaceId": ref("port"), "DeviceIndex": "0"}], **disks
        )
        got = await stack.apply(
            template(
                *prerequisites,
                web,
                part("link", "AWS::EC2::EIPAssociation", **ends),
                outputs=outputs,
            )
        )
        [port] = await PORTS.list(session, device_id=stack.ids["web"])
        assert got["private"] == port["fixed_ips"][0]["ip_address"]
        address = await FLOATING_IPS.show(session, stack.ids["ip"])
        assert address["port_id"] == port["id"] == stack.ids["port"]

        await stack.delete()
        assert await everything(session) == [f"volume {source}"]
        await SNAPSHOTS.delete(session, snapshot)
        await settled(session, SNAPSHOTS, snapshot, None)
    await settled(session, VOLUMES, source, None)


async def test_a_groups_rules(stack, session):
    async def rules(**lists):
        await stack.apply(
            template(part("g", "AWS::EC2::SecurityGroup", GroupDescription="d", **lists))
        )
        live = await SECURITY_GROUPS.show(session, stack.ids["g"])
        keys = ("direction", "protocol", "port_range_min", "remote_ip_prefix")
        return {tuple(each[key] for key in keys) for each in live["security_group_rules"]}

    ping = {"IpProtocol": "ICMP", "FromPort": "-1", "ToPort": "-1", "CidrIp": "10.0.0.0/8"}
    dns = {"IpProtocol": "udp", "FromPort": 53, "ToPort": "53"}
    assert await rules(SecurityGroupIngress=[ping], SecurityGroupEgress=[dns]) == {
        ("ingress", "icmp", None, "10.0.0.0/8"),
        ("egress", "udp", 53, None),
    }
    # A rule with no ports keeps its prefix, and all may leave again.
    assert await rules(SecurityGroupIngress=[{"CidrIp": "10.1.0.0/16"}]) == {
        ("ingress", None, None, "10.1.0.0/16"),
        ("egress", None, None, None),
    }


async def test_a_rollback_keeps_an_elastic_ip(stack, session):
    web = part(
        "web", "AWS::EC2::Instance", ImageId="tiny", InstanceType="m1.tiny", SubnetId=ref("subnet")
    )
    document = template(NETWORK, ROUTED, web, part("ip", "AWS::EC2::EIP", InstanceId=ref("web")))
    await stack.apply(document)
    await stack.undo(document, replace=["ip"])
    assert (await FLOATING_IPS.show(session, stack.ids["ip"]))["port_id"]
