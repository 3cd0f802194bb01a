"""Properties that do not fit together are refused in the plan."""

import pytest

from stoker import InvalidInput
from stoker_openstack.apis.cinder import VOLUMES
from stoker_openstack.apis.neutron import NETWORKS, PORTS
from tests.openstack.nova.support import part, server, volume
from tests.openstack.stacks import template

AN_INSTANCE = {"ImageId": "tiny", "InstanceType": "m1.tiny"}


def instance(**properties):
    return part("instance", "AWS::EC2::Instance", **AN_INSTANCE, **properties)


@pytest.mark.parametrize(
    ("resource", "message"),
    [
        (server(image=None), "or a block device to boot from"),
        (server(block_device_mapping_v2=[{"volume_id": "v"}]), "more than one thing to boot"),
        (server(block_device_mapping_v2=[{"image": "tiny", "swap_size": 1}]), "give one of"),
        (server(block_device_mapping=[{"device_name": "vdb"}]), "give one of"),
        (
            server(
                image=None,
                personality={"/a": "b"},
                block_device_mapping_v2=[{"image": "tiny", "volume_type": "fast"}],
            ),
            'personality.*cannot be given with a "volume_type"',
        ),
        (server(networks=[{}]), 'give "network"'),
        (server(networks=[{"port": "p", "fixed_ip": "10.0.0.1"}]), 'cannot be given with "port"'),
        (server(networks=[{"allocate_network": "auto"}, {"port": "p"}]), "must be the only one"),
        (server(networks=[{"allocate_network": "auto", "tag": "t"}]), "any other key"),
        (server(networks=[{"port": "p"}], security_groups=["default"]), 'with a "port"'),
        (server(reservation_id="r"), "Nova chooses this"),
        (volume(size=None), 'give "size"'),
        (volume(image="tiny", source_volid="v"), 'cannot be given with "image"'),
        (volume(multiattach=True), "no longer takes"),
        (
            part(
                "g",
                "OS::Nova::ServerGroup",
                policies=["affinity"],
                rules={"max_server_per_host": 2},
            ),
            "only the policy",
        ),
        (instance(NetworkInterfaces=["p"], SecurityGroups=["default"]), "with security groups"),
        (instance(NetworkInterfaces=[{"DeviceIndex": 0}]), "must be a port's ID"),
        (instance(Tenancy="dedicated"), "nothing like it"),
        (part("a", "AWS::EC2::EIPAssociation", InstanceId="i"), 'one of "EIP"'),
        (part("v", "AWS::EC2::Volume", AvailabilityZone="nova"), 'give "Size"'),
    ],
    ids=lambda value: "" if value.startswith("{") else value,
)
async def test_refused(stack, session, resource, message):
    network = await NETWORKS.create(session, {})
    await PORTS.create(session, {"name": "p", "network_id": network["id"]})
    await VOLUMES.create(session, {"name": "v", "size": 1})
    with pytest.raises(InvalidInput, match=message):
        await stack.plan(template(resource))
