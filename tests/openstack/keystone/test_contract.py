"""The kit's contract for each of Keystone's types."""

import uuid

import pytest

from stoker_openstack.keystone import api
from stoker_openstack.keystone.actors import Group, GroupRoleAssignment, User, UserRoleAssignment
from stoker_openstack.keystone.catalog import Endpoint, Region, Service
from stoker_openstack.keystone.links import Grant
from stoker_openstack.keystone.tenancy import Domain, Project, Role


@pytest.fixture
def watched():
    """The paths of the lists in which the kit looks for leaks. Each test names its own."""
    return []


@pytest.fixture
def kit_options(admin_cloud, admin_session, watched, request):
    async def inventory():
        keystone = admin_session.client(api.Keystone)
        return [
            each.get("id")
            or str((each["scope"], each["role"], each.get("user"), each.get("group")))
            for kind in watched
            for each in await keystone.list(f"/{kind}", kind, {})
        ]

    return {"clients": [admin_cloud], "inventory": inventory, "real_time": is_live(request)}


def is_live(request):
    return request.path.parent.name == "live"


@pytest.fixture
def faults(request):
    return 1 if is_live(request) else None


@pytest.fixture
def name():
    return f"test-{uuid.uuid4().hex[:8]}"


async def test_domain_contract(kit, watched, faults, name):
    watched += ["domains"]
    then = Domain(name=name, description="b", enabled=False)
    await kit.check_contract(Domain(), then, faults=faults)


async def test_project_contract(kit, watched, faults, name):
    watched += ["projects"]
    await kit.check_contract(
        Project(name=name, domain="Default", tags=["b", "a"]),
        Project(name=f"{name}-2", domain="Default", description="b", enabled=False, parent="demo"),
        faults=faults,
    )


async def test_role_contract(kit, watched, faults, name):
    watched += ["roles"]
    await kit.check_contract(Role(), Role(name=name, domain="Default"), faults=faults)


async def test_group_contract(kit, watched, faults, name):
    watched += ["groups"]
    await kit.check_contract(
        Group(roles=[Grant(role="member", project="demo")]),
        Group(name=name, description="b", roles=[Grant(role="reader", domain="Default")]),
        faults=faults,
    )


async def test_user_contract(kit, watched, faults, name):
    group = await kit.create(Group())
    watched += ["users"]
    await kit.check_contract(
        User(email="a@example.com", default_project="demo", groups=[group.id]),
        User(
            name=name,
            description="b",
            enabled=False,
            password="a-new-password",
            roles=[Grant(role="reader", project="demo")],
        ),
        faults=faults,
    )


async def test_user_role_assignment_contract(kit, watched, faults, name):
    await kit.create(User(name=name))
    other = await kit.create(User())
    watched += ["role_assignments"]
    await kit.check_contract(
        UserRoleAssignment(user=name, roles=[Grant(role="member", project="demo")]),
        UserRoleAssignment(user=other.id, roles=[Grant(role="reader", domain="default")]),
        faults=faults,
    )


async def test_group_role_assignment_contract(kit, watched, faults, name):
    await kit.create(Group(name=name))
    other = await kit.create(Group())
    watched += ["role_assignments"]
    await kit.check_contract(
        GroupRoleAssignment(group=name, roles=[Grant(role="member", project="demo")]),
        GroupRoleAssignment(group=other.id, roles=[Grant(role="reader", project="demo")]),
        faults=faults,
    )


async def test_region_contract(kit, watched, faults, name):
    parent = await kit.create(Region())
    watched += ["regions"]
    await kit.check_contract(
        Region(parent_region=parent.id),
        Region(id=f"{name} west", description="b", enabled=False),
        faults=faults,
    )


async def test_service_contract(kit, watched, faults, name):
    watched += ["services"]
    await kit.check_contract(
        Service(type="widgets", description="a"),
        Service(type="gadgets", name=name, enabled=False),
        faults=faults,
    )


async def test_endpoint_contract(kit, watched, faults, name):
    await kit.create(Service(type="widgets", name=name))
    other = await kit.create(Service(type="gadgets"))
    watched += ["endpoints"]
    await kit.check_contract(
        Endpoint(service=name, interface="public", url="https://a.test", region="RegionOne"),
        Endpoint(
            service=other.id, interface="admin", url="https://b.test", name="b", enabled=False
        ),
        faults=faults,
    )
