"""Whole templates, judged by what Keystone then holds. These run on the real service too."""

import pytest

from stoker import InvalidInput, StackFailed
from stoker.plugin import NotFound
from stoker_openstack.apis.keystone import DOMAINS, GROUPS, PROJECTS, ROLES, USERS, Keystone
from stoker_openstack.apis.neutron import NETWORKS, PORTS, SECURITY_GROUPS
from stoker_openstack.client import Rejected
from stoker_openstack.keystone import links
from tests.openstack.keystone.test_agreement import fresh
from tests.openstack.neutron.test_agreement import making
from tests.openstack.stacks import template


@pytest.fixture
async def make(admin_session):
    async with making(admin_session) as make:
        yield make


def resource(key, kind, properties=""):
    return f"{key}: {{type: OS::Keystone::{kind}, properties: {{{properties}}}}}"


def assignment(key, user, *roles):
    grants = ", ".join(f"{{role: {each}, domain: default}}" for each in roles)
    return resource(key, "UserRoleAssignment", f"user: {user}, roles: [{grants}]")


async def roles_of(session, user):
    paths = await links.grants_of(session, USERS, user)
    return {(await ROLES.show(session, each.rpartition("/")[2]))["name"] for each in paths}


async def test_a_tenancy_whose_parts_go_by_name(admin_stack, admin_session):
    name = fresh()
    own = f"name: {name}, domain: {name}"
    qualified = f'"{name}{{{name}}}"'
    parts = (
        resource("user", "User", f"{own}, groups: [{qualified}], default_project: {qualified}"),
        resource("group", "Group", f"{own}, roles: [{{role: {name}, project: {qualified}}}]"),
        resource("project", "Project", own),
        resource("role", "Role", f"name: {name}"),
        resource("domain", "Domain", f"name: {name}"),
    )
    outputs = await admin_stack.apply(
        template(*parts, outputs={"home": ["user", "default_project_id"]})
    )
    ids = admin_stack.ids
    assert outputs == {"home": ids["project"]}
    assert await links.grants_of(admin_session, GROUPS, ids["group"]) == {
        f"/projects/{ids['project']}/groups/{ids['group']}/roles/{ids['role']}"
    }
    assert await links.memberships_of(admin_session, ids["user"]) == {
        f"/groups/{ids['group']}/users/{ids['user']}"
    }
    await admin_stack.delete()
    with pytest.raises(NotFound):
        await DOMAINS.show(admin_session, ids["domain"])


async def test_a_password_is_set_and_changed(admin_stack, admin_session):
    async def change(old):
        body = {"user": {"original_password": old, "password": "the-third"}}
        url = USERS.url(admin_stack.ids["user"], "password")
        await admin_session.client(Keystone).post(url, body)

    await admin_stack.apply(template(resource("user", "User", "password: the-first")))
    await admin_stack.apply(template(resource("user", "User", "password: the-second")))
    with pytest.raises(Rejected, match="401"):
        await change("the-first")
    await change("the-second")


async def test_a_role_from_before_outlives_the_assignment(admin_stack, admin_session, make):
    user = (await make(USERS, name=fresh()))["id"]
    earlier = links.Grant(role=await ROLES.find(admin_session, "reader"), domain="default")
    await admin_session.client(Keystone).put(earlier.path(USERS, user))
    await admin_stack.apply(template(assignment("a", user, "reader", "member")))
    assert await roles_of(admin_session, user) == {"reader", "member"}
    await admin_stack.delete()
    assert await roles_of(admin_session, user) == {"reader"}


async def test_a_renamed_assignment_keeps_its_roles(admin_stack, admin_session, make):
    user = (await make(USERS, name=fresh()))["id"]
    await admin_stack.apply(template(assignment("a", user, "member")))
    await admin_stack.apply(template(assignment("b", user, "member")))
    assert await roles_of(admin_session, user) == {"member"}
    await admin_stack.delete()
    assert await roles_of(admin_session, user) == set()


@pytest.mark.parametrize("rollback", [False, True])
async def test_an_assignment_moves_into_its_user(admin_stack, admin_session, rollback):
    bare = resource("user", "User")
    await admin_stack.apply(template(bare, assignment("a", "{get_resource: user}", "member")))
    inline = resource("user", "User", "roles: [{role: member, domain: default}]")
    await admin_stack.apply(template(inline), rollback=rollback)
    assert await roles_of(admin_session, admin_stack.ids["user"]) == {"member"}
    await admin_stack.apply(template(bare))
    assert await roles_of(admin_session, admin_stack.ids["user"]) == set()


async def test_only_a_missing_role_is_drift(admin_stack, admin_session):
    document = template(
        resource("user", "User", "roles: [{role: member, domain: default}]"),
        assignment("more", "{get_resource: user}", "reader"),
    )
    await admin_stack.apply(document)
    user = admin_stack.ids["user"]
    grant = links.Grant(role=await ROLES.find(admin_session, "member"), domain="default")
    await admin_session.client(Keystone).delete(grant.path(USERS, user))
    assert await admin_stack.changes(document) == {"user": "update"}
    await admin_stack.apply(document, refresh=True)
    assert await roles_of(admin_session, user) == {"reader", "member"}


async def test_a_replaced_project_hands_its_name_on(admin_stack, admin_session):
    name = fresh()
    await admin_stack.apply(template(resource("project", "Project", f"name: {name}")))
    first = admin_stack.ids["project"]
    await admin_stack.apply(template(resource("project", "Project", f"name: {name}, parent: demo")))
    [project] = await PROJECTS.named(admin_session, name)
    assert first != project["id"] == admin_stack.ids["project"]


async def test_a_taken_name_is_foretold_and_its_owner_left_alone(admin_stack, admin_session):
    document = template(resource("role", "Role", "name: reader"))
    assert 'is named "reader"' in await admin_stack.refusal(document)
    await admin_stack.apply(template(resource("role", "Role")))
    assert 'is named "reader"' in await admin_stack.refusal(document)
    await admin_stack.delete()
    assert await ROLES.named(admin_session, "reader")


async def test_a_project_takes_its_default_security_group_along(admin_stack, admin_session, make):
    await admin_stack.apply(template(resource("a-long-name-" * 6, "Project")))
    [project] = admin_stack.ids.values()
    network = await make(NETWORKS)
    port = await make(PORTS, network_id=network["id"], tenant_id=project)
    [group] = port["security_groups"]
    assert "in use" in await admin_stack.failure(template())
    await PORTS.delete(admin_session, port["id"])
    await admin_stack.delete()
    with pytest.raises(NotFound):
        await SECURITY_GROUPS.show(admin_session, group)


async def test_a_domain_with_a_stranger_in_it_stays(admin_stack, admin_session, make):
    await admin_stack.apply(template(resource("domain", "Domain")))
    user = await make(USERS, name="guest", domain_id=admin_stack.ids["domain"])
    assert 'the user "guest"' in await admin_stack.refusal(template())
    with pytest.raises(StackFailed, match='the user "guest"'):
        await admin_stack.delete()
    await USERS.delete(admin_session, user["id"])


async def test_a_change_of_domain_is_refused(admin_stack):
    domain = resource("domain", "Domain", f"name: {(name := fresh())}")
    await admin_stack.apply(template(domain, resource("user", "User")))
    with pytest.raises(InvalidInput, match="immutable"):
        await admin_stack.plan(template(domain, resource("user", "User", f"domain: {name}")))
    new = resource("new", "Domain"), resource("user", "User", "domain: {get_resource: new}")
    assert "its domain would change" in await admin_stack.refusal(template(domain, *new))


async def test_two_projects_trade_names(admin_stack, admin_session):
    def document(first, second):
        return template(
            resource("a", "Project", f"name: {first}"), resource("b", "Project", f"name: {second}")
        )

    names = fresh(), fresh()
    await admin_stack.apply(document(*names))
    assert await admin_stack.change(document(*names[::-1])) == set()
    assert (await PROJECTS.show(admin_session, admin_stack.ids["a"]))["name"] == names[1]


async def test_a_role_that_two_resources_grant_outlasts_either(admin_stack):
    grant = "roles: [{role: reader, domain: default}]"
    first, second = (
        assignment(key, "{get_resource: user}", "reader") for key in ("first", "second")
    )
    await admin_stack.apply(template(resource("user", "User", grant), first))
    await admin_stack.apply(template(resource("user", "User"), first))
    await admin_stack.apply(template(resource("user", "User"), first, second))
    await admin_stack.apply(template(resource("user", "User"), second))
    assert await admin_stack.drift() == {}


@pytest.mark.parametrize(
    ("kind", "properties", "complaint"),
    [
        ("Group", "roles: [{role: member}]", 'one of "project" and "domain"'),
        ("User", "roles: [{role: member, project: demo, domain: default}]", "one of"),
        ("Region", "id: east/1", 'has a "/"'),
        ("Project", "parent: nowhere", 'no project has the name or ID "nowhere"'),
    ],
)
async def test_bad_properties_are_refused(admin_stack, kind, properties, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        await admin_stack.plan(template(resource("it", kind, properties)))


async def test_a_rollback_gives_a_project_its_name_back(admin_stack, admin_session):
    name = fresh()
    await admin_stack.apply(document := template(resource("project", "Project", f"name: {name}")))
    await admin_stack.undo(document, replace=["project"])
    assert (await PROJECTS.show(admin_session, admin_stack.ids["project"]))["name"] == name
