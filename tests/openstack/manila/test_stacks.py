"""Whole templates, judged by what Manila then holds. These run on the real service too."""

from stoker_openstack.apis import manila
from stoker_openstack.manila import access
from tests.openstack.neutron.test_stacks import NETWORK
from tests.openstack.stacks import template

SERVED = """
directory:
  type: OS::Manila::SecurityService
  properties: {{type: ldap, name: {label}, server: {server}}}
share_network:
  type: OS::Manila::ShareNetwork
  properties:
    name: {label}
    neutron_subnet: {{get_resource: subnet}}
    security_services: [{{get_resource: directory}}]
share_type:
  type: OS::Manila::ShareType
  properties: {{name: {{get_param: "OS::stack_name"}}, driver_handles_share_servers: true}}
"""
ON_IT = "share_type: {get_resource: share_type}, share_network: {get_resource: share_network}"


def share(size=1, client="10.90.0.0/24", more=""):
    return f"""
    share:
      type: OS::Manila::Share
      properties:
        share_protocol: NFS
        size: {size}
        access_rules: [{{access_type: ip, access_to: "{client}"}}]
        <<: {{{more}}}
    """


def served(label="first", server="10.90.0.5", **options):
    parts = SERVED.format(label=label, server=server), share(more=ON_IT, **options)
    return template(NETWORK, *parts, outputs={"exports": ["share", "export_locations"]})


async def test_a_share_on_a_network_changes_in_place(admin_stack, admin_session):
    stack, session = admin_stack, admin_session
    assert (await stack.apply(served()))["exports"]
    ids = stack.ids
    await stack.apply(served("second", size=2, client="2001:db8::/64"))
    assert stack.ids == ids
    assert (await manila.SHARES.show(session, ids["share"]))["size"] == 2
    assert [*await access.present(session, ids["share"])] == ["ip:2001:db8::/64"]
    assert "cannot change server under the share" in await stack.refusal(served(server="10.90.0.6"))
    await stack.delete()
    for kind in (manila.SHARES, manila.SHARE_NETWORKS, manila.SECURITY_SERVICES):
        assert await kind.list(session) == []
    assert await manila.SHARE_TYPES.named(session, stack.name) == []


async def test_a_share_shrinks_and_only_a_refresh_removes_someone_elses_rule(stack, session):
    await stack.apply(template(share()))
    id, theirs = stack.ids["share"], {"access_type": "ip", "access_to": "10.7.0.0/24"}
    await manila.act(session, manila.SHARES, id, "allow_access", theirs)
    run = await stack.engine.apply(stack.name, template(share(2, "10.8.0.0/24")))
    await run.outputs()
    assert (await access.present(session, id)).keys() == {"ip:10.7.0.0/24", "ip:10.8.0.0/24"}
    await stack.apply(template(share()), refresh=True)
    assert [*await access.present(session, id)] == ["ip:10.90.0.0/24"]
    assert (await manila.SHARES.show(session, id))["size"] == 1
    assert "the quota of gigabytes" in await stack.refusal(template(share(5000)))
