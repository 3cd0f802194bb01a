"""What the types assume of Keystone. The fake and the real service both pass these."""

import uuid

import pytest

from stoker.plugin import Ambiguous, NotFound
from stoker_openstack.apis.keystone import (
    DOMAINS,
    ENDPOINTS,
    GROUPS,
    PROJECTS,
    REGIONS,
    ROLES,
    SERVICES,
    USERS,
    Keystone,
)
from stoker_openstack.client import Rejected
from stoker_openstack.keystone import links
from tests.openstack.neutron.test_agreement import making


def fresh():
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture
async def make(admin_session):
    async with making(admin_session) as make:
        yield make


@pytest.mark.parametrize("kind", [PROJECTS, USERS, GROUPS], ids=lambda kind: kind.noun)
async def test_a_name_is_unique_only_in_its_domain(admin_session, make, kind):
    name, domain = fresh(), await make(DOMAINS, name=fresh())
    near, far = await make(kind, name=name), await make(kind, name=name, domain_id=domain["id"])
    await DOMAINS.update(admin_session, domain["id"], {"enabled": False})
    with pytest.raises(Rejected, match="409"):
        await make(kind, name=name)
    with pytest.raises(Rejected, match="400"):
        await kind.update(admin_session, near["id"], {"domain_id": domain["id"]})

    with pytest.raises(Ambiguous):
        await kind.find(admin_session, name)
    assert await kind.find(admin_session, f"{name}{{Default}}") == near["id"]
    assert await kind.find(admin_session, f"{name}{{{domain['name']}}}") == far["id"]
    with pytest.raises(NotFound, match="no domain"):
        await kind.find(admin_session, f"{name}{{nowhere}}")


async def test_a_bare_role_name_means_the_global_role(admin_session, make):
    name = fresh()
    local, everywhere = (
        await make(ROLES, name=name, domain_id="default"),
        await make(ROLES, name=name),
    )
    assert await ROLES.find(admin_session, name) == everywhere["id"]
    assert await ROLES.find(admin_session, f"{name}{{default}}") == local["id"]


async def test_what_keystone_refuses(admin_session, make):
    with pytest.raises(Rejected, match="400"):
        await make(PROJECTS, name="x" * 65)
    domain = await make(DOMAINS, name=fresh())
    with pytest.raises(Rejected, match="403"):
        await DOMAINS.delete(admin_session, domain["id"])
    await DOMAINS.update(admin_session, domain["id"], {"enabled": False})
    with pytest.raises(Rejected, match="400"):
        await make(PROJECTS, name=fresh(), domain_id=domain["id"])


async def test_a_link_can_be_made_twice_but_removed_once(admin_session, make):
    user, group = await make(USERS, name=fresh()), await make(GROUPS, name=fresh())
    role, keystone = await make(ROLES, name=fresh()), admin_session.client(Keystone)
    grant = links.Grant(role=role["id"], domain="default").path(USERS, user["id"])
    membership = links.membership(group["id"], user["id"])
    for path in (grant, membership) * 2:
        await keystone.put(path)
    assert await links.grants_of(admin_session, USERS, user["id"]) == {grant}
    assert await links.memberships_of(admin_session, user["id"]) == {membership}
    for path in (grant, membership):
        await keystone.delete(path)
        with pytest.raises(NotFound):
            await keystone.delete(path)


async def test_endpoints_hold_their_region_and_go_with_their_service(admin_session, make):
    region, service = await make(REGIONS, id=fresh()), await make(SERVICES, type="widgets")
    place = {"region_id": region["id"], "service_id": service["id"]}
    endpoint = await make(ENDPOINTS, interface="public", url="https://a.test", **place)
    with pytest.raises(Rejected, match="403"):
        await REGIONS.delete(admin_session, region["id"])
    await SERVICES.delete(admin_session, service["id"])
    with pytest.raises(NotFound):
        await ENDPOINTS.show(admin_session, endpoint["id"])


async def test_a_member_may_not_look_for_projects(session):
    with pytest.raises(Rejected, match="403"):
        await PROJECTS.find(session, "admin")
