"""An admin's templates, judged by what the services then hold. These run on the real ones too."""

import pytest

from stoker.plugin import NotFound
from stoker_openstack.apis import cinder, neutron, nova, octavia
from tests.openstack.stacks import template

NAME = '{list_join: [-, [{get_param: "OS::stack_name"}, %s]]}'
PROJECT = "project: {type: OS::Keystone::Project}"
ENCRYPTION = f"""
sealed: {{type: OS::Cinder::VolumeType, properties: {{name: {NAME % "sealed"}}}}}
encryption:
  type: OS::Cinder::EncryptedVolumeType
  properties:
    volume_type: {{get_resource: sealed}}
    provider: luks
    cipher: aes-xts-plain64
    key_size: 256
"""
VOLUME = """
volume: {type: OS::Cinder::Volume, properties: {size: 1, volume_type: {get_resource: sealed}}}
"""


def quota(service, **limits):
    given = {"project": {"get_resource": "project"}, **limits}
    return f"{service}: {{type: OS::{service}::Quota, properties: {given}}}"


def limited(iops, qos_name="null"):
    return f"""
    fast:
      type: OS::Cinder::VolumeType
      properties: {{name: {NAME % "fast"}, metadata: {{"note:iops": {iops}}}}}
    qos:
      type: OS::Cinder::QoSSpecs
      properties: {{name: {qos_name}, specs: {{read_iops_sec: {iops}}}}}
    association:
      type: OS::Cinder::QoSAssociation
      properties: {{qos_specs: {{get_resource: qos}}, volume_types: [{{get_resource: fast}}]}}
    """


def offers(label, topology="SINGLE"):
    return f"""
    flavor_profile:
      type: OS::Octavia::FlavorProfile
      properties:
        provider_name: amphora
        flavor_data: '{{"loadbalancer_topology": "{topology}"}}'
    flavor:
      type: OS::Octavia::Flavor
      properties:
        name: {NAME % "flavor"}
        flavor_profile: {{get_resource: flavor_profile}}
        description: {label}
    zone_profile:
      type: OS::Octavia::AvailabilityZoneProfile
      properties: {{provider_name: amphora, availability_zone_data: '{{"compute_zone": "nova"}}'}}
    zone:
      type: OS::Octavia::AvailabilityZone
      properties:
        availability_zone_profile: {{get_resource: zone_profile}}
        description: {label}
    """


async def assert_gone(session, ids, **kinds):
    for name, kind in kinds.items():
        with pytest.raises(NotFound):
            await kind.show(session, ids[name])


async def test_volume_types_and_quotas_change_in_place(admin_stack, admin_session):
    stack, session = admin_stack, admin_session

    def document(iops, most, **more):
        quotas = quota("Cinder", volumes=most), quota("Neutron", network=most)
        return template(PROJECT, ENCRYPTION, limited(iops, **more), *quotas)

    await stack.apply(document(500, 5))
    ids = stack.ids
    await stack.apply(document(900, 7))
    assert stack.ids == ids
    assert (await cinder.QOS_SPECS.show(session, ids["qos"]))["specs"] == {"read_iops_sec": "900"}
    assert (await cinder.QUOTAS.show(session, ids["project"]))["volumes"] == 7
    await stack.apply(document(900, 7, qos_name=stack.name))
    fast = await cinder.VOLUME_TYPES.show(session, ids["fast"])
    assert (fast["extra_specs"], fast["qos_specs_id"]) == ({"note:iops": "900"}, stack.ids["qos"])
    ids = stack.ids
    await stack.delete()
    types = dict.fromkeys(("fast", "sealed"), cinder.VOLUME_TYPES)
    await assert_gone(session, ids, qos=cinder.QOS_SPECS, **types)
    assert (await cinder.QUOTAS.show(session, ids["project"]))["volumes"] == 10
    assert (await neutron.QUOTAS.show(session, ids["project"]))["network"] != 7


async def test_a_volume_pins_its_quota_and_the_encryption_of_its_type(admin_stack, admin_cloud):
    plain = f"sealed: {{type: OS::Cinder::VolumeType, properties: {{name: {NAME % 'sealed'}}}}}"
    await admin_stack.apply(template(plain, VOLUME))
    refusal = await admin_stack.refusal(template(ENCRYPTION, VOLUME))
    assert f"a type that the volume {admin_stack.ids['volume']} has" in refusal
    project = (await admin_cloud.token()).project_id
    none = f"none: {{type: OS::Cinder::Quota, properties: {{project: '{project}', volumes: 0}}}}"
    assert "uses 1 volumes" in await admin_stack.refusal(template(plain, VOLUME, none))


async def test_a_volume_migrates_to_a_type_with_another_encryption(admin_stack, admin_session):
    plain = f"plain: {{type: OS::Cinder::VolumeType, properties: {{name: {NAME % 'plain'}}}}}"
    await admin_stack.apply(template(plain, ENCRYPTION, VOLUME.replace("sealed", "plain")))
    id = admin_stack.ids["volume"]
    await admin_stack.apply(template(plain, ENCRYPTION, VOLUME))
    assert (await cinder.VOLUMES.show(admin_session, id))["encrypted"]


test_a_volume_migrates_to_a_type_with_another_encryption.fake_only = (
    "a migration copies between two attached disks, and the test cloud's driver has none"
)


async def test_a_migration_that_fails_leaves_the_volume_as_it_was(admin_stack, admin_session):
    plain = f"plain: {{type: OS::Cinder::VolumeType, properties: {{name: {NAME % 'plain'}}}}}"
    types = plain, ENCRYPTION.replace("cipher: aes-xts-plain64", "")
    before = template(*types, VOLUME.replace("sealed", "plain"))
    await admin_stack.apply(before)
    id = admin_stack.ids["volume"]
    reason = await admin_stack.failure(template(*types, VOLUME))
    assert f"could not retype the volume {id}, and has left it as it was" in reason
    await admin_stack.apply(before)
    [live] = await cinder.VOLUMES.list(admin_session)
    assert (live["id"], live["status"], live["encrypted"]) == (id, "available", False)


async def test_flavors_zones_and_quotas_change_in_place(admin_stack, admin_session):
    stack, session = admin_stack, admin_session

    def document(label, most, **more):
        quotas = quota("Nova", instances=most), quota("Octavia", loadbalancer=most)
        return template(PROJECT, offers(label, **more), *quotas)

    await stack.apply(document("first", 5))
    ids = stack.ids
    await stack.apply(document("second", 7))
    assert stack.ids == ids
    assert (await octavia.ZONES.show(session, ids["zone"]))["description"] == "second"
    assert (await nova.QUOTAS.show(session, ids["project"]))["instances"] == 7
    replaced = await stack.change(document("second", 7, topology="ACTIVE_STANDBY"))
    assert replaced == {"flavor_profile", "flavor"}
    ids = stack.ids
    await stack.apply(template(PROJECT))  # Nova shows the quota only of a project that exists
    await assert_gone(session, ids, flavor=octavia.FLAVORS, flavor_profile=octavia.FLAVOR_PROFILES)
    await assert_gone(session, ids, zone=octavia.ZONES, zone_profile=octavia.ZONE_PROFILES)
    assert (await nova.QUOTAS.show(session, ids["project"]))["instances"] == 10
    assert (await octavia.QUOTAS.show(session, ids["project"]))["loadbalancer"] == -1
