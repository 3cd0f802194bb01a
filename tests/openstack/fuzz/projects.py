"""Empty projects for a trial, on the fakes or on the real services."""

import os
import random
import re
import secrets
import time
import uuid
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from unittest.mock import patch

import anyio
import httpx

from stoker.plugin import Refused, ResourceError
from stoker.testing.clock import VirtualClock
from stoker_openstack import Cloud, Config
from stoker_openstack.apis.cinder import VOLUME_TYPES, Cinder
from stoker_openstack.apis.glance import IMAGES, Glance
from stoker_openstack.apis.keystone import PROJECTS, ROLES, USERS, Keystone
from stoker_openstack.apis.neutron import NETWORKS, SECURITY_GROUPS, SUBNETS, Neutron, has_extension
from stoker_openstack.apis.nova import FLAVORS, Nova
from tests.openstack.fake import FakeCloud
from tests.openstack.fake.glance import FakeGlance
from tests.openstack.fake.neutron_extensions import FakeNeutronExtensions
from tests.openstack.fake.octavia import FakeOctavia
from tests.openstack.fake.one_external_network import OneExternalNetwork
from tests.openstack.fuzz.kinds import FAMILIES, listings_with
from tests.openstack.fuzz.snapshot import look
from tests.openstack.nova.support import SERVICES
from tests.openstack.session import BareSession

_GIVEN = {
    "public": NETWORKS,
    "public-subnet": SUBNETS,
    "tiny": IMAGES,
    "other-image": IMAGES,
    "m1.tiny": FLAVORS,
    "m1.small": FLAVORS,
    "__DEFAULT__": VOLUME_TYPES,
    "other-type": VOLUME_TYPES,
}
"""What designs may name as `given`. The two others are made for each project."""


class Recorder(httpx.AsyncBaseTransport):
    """Notes the method, path and body of each change that a service has accepted."""

    def __init__(self, transport):
        self._transport, self.writes = transport, []
        self.paths = set()
        """The path of every request that was sent to change something, even if it failed."""
        self._replies = []

    def has_made(self, collection, live):
        """Whether an object's ID was in the reply to a create in its collection."""
        id = f'"{live[collection.id_key]}"'
        return any(path.endswith(collection.path) and id in text for path, text in self._replies)

    async def handle_async_request(self, request):
        if request.method != "GET":
            self.paths.add(request.url.path)
        response = await self._transport.handle_async_request(request)
        if request.method != "GET" and response.is_success and not _only_asks(request):
            self.writes.append(f"{request.method} {request.url.path} {request.content.decode()}")
            self._replies.append((request.url.path, (await response.aread()).decode()))
        return response


def _only_asks(request):
    """Whether a POST changes nothing."""
    is_listing = request.content.startswith(b'{"access_list"')
    return is_listing or request.url.path.endswith(("/auth/tokens", "/workflows/validate"))


class _ByAdmin(httpx.AsyncBaseTransport):
    """Sends some requests as an admin, as if the cloud let its members make them.

    The project's user stays a member, so it lists and removes nothing of other projects.
    """

    def __init__(self, transport, admin, families, changes=()):
        """`changes` are further patterns, for paths that a member may read."""
        self._transport, self._admin, self._changes = transport, admin, changes
        self._paths = [each.admin_paths for each in families if each.admin_paths]

    async def handle_async_request(self, request):
        patterns = [*self._paths, *(self._changes if request.method != "GET" else ())]
        if any(re.search(each, request.url.path) for each in patterns):
            request.headers["X-Auth-Token"] = (await self._admin.token()).value
        return await self._transport.handle_async_request(request)


class _Neutron(FakeNeutronExtensions, OneExternalNetwork):
    """Every extension, and a policy that lets members manage QoS."""

    kinds = tuple(replace(each, admin=False) for each in FakeNeutronExtensions.kinds)


class Project:
    """`cloud` is for the engine, and `session` for the fuzzer's own requests."""

    def __init__(self, config, transport, admin, clock, families):
        self.recorder = Recorder(transport)
        self.cloud = Cloud(config, transport=self.recorder)
        self.session = BareSession(Cloud(config, transport=transport))
        self.admin, self.clock = admin, clock
        self.is_live = not isinstance(clock, VirtualClock)
        self.families, self.listings = families, listings_with(families)
        self.id = self.word = ""
        """Its ID, and what stands for `OWNER` in its templates."""
        self.given = {}
        """The name and the ID of each object that a design may name as `given`."""

    async def find_given(self, real_names):
        self.id = (await self.session.client(Cloud).token()).project_id
        self.word = f"own{self.id[:8]}"
        self.given["own-project"] = {"name": self.id, "id": self.id}
        further = {key: each for family in self.families for key, each in family.given.items()}
        for key, collection in (_GIVEN | further).items():
            name = real_names.get(key, key)
            self.given[key] = {"name": name, "id": await collection.find(self.session, name)}


@asynccontextmanager
async def fake_projects(count, families=()):
    """Each is in a cloud of its own. Time is virtual, and IDs are the same in every run."""
    ids = random.Random(0)
    with (
        VirtualClock() as clock,
        patch("uuid.uuid4", lambda: uuid.UUID(int=ids.getrandbits(128), version=4)),
    ):
        projects = []
        for _ in range(count):
            further = [each for family in families for each in family.fakes]
            fake = FakeCloud(*SERVICES, _Neutron, FakeOctavia, *further)
            fake[FakeGlance].add_image("other-image")
            admin = fake.connect("admin")
            transport = _ByAdmin(fake, admin, families)
            projects.append(Project(fake.config(), transport, BareSession(admin), clock, families))
            await projects[-1].find_given({"other-type": "fast"})
        yield projects


async def kinds_not_offered():
    """The kinds whose service or extension the real cloud lacks, and those only for the fakes."""
    async with Cloud.from_env() as cloud:
        session = BareSession(cloud)
        return [
            name
            for family in FAMILIES.values()
            for name, kind in family.kinds.items()
            if not (family.is_live and await _has_service(session, family.service))
            or (kind.extension and not await has_extension(session, kind.extension))
        ]


async def _has_service(session, service):
    try:
        await service.require(session)
    except Refused:
        return False
    return True


@asynccontextmanager
async def live_projects(count, families=()):
    """They are made by the user `admin`, as in the live suite, and removed with all they have."""
    config = Config.load({"username": "admin", "project_name": "admin"}, os.environ)
    async with AsyncExitStack() as stack:
        admin = BareSession(await stack.enter_async_context(Cloud(config)))
        # Octavia makes a security group in its own project for each load balancer.
        octavias = await PROJECTS.find(admin, "service")
        unlimited = dict.fromkeys(("security_group", "security_group_rule", "port"), -1)
        await admin.client(Neutron).put(f"/quotas/{octavias}", {"quota": unlimited})
        yield [await _live_project(stack, admin, families) for _ in range(count)]


async def _live_project(stack, admin, families):
    name, password = f"stoker-fuzz-{secrets.token_hex(4)}", secrets.token_hex(16)

    async def create(collection, body, session=admin):
        made = await collection.create(session, body)
        stack.push_async_callback(collection.delete, session, made["id"])
        return made["id"]

    id = await create(PROJECTS, {"name": name})
    user = await create(USERS, {"name": name, "password": password})
    role = await ROLES.find(admin, "member")
    await admin.client(Keystone).put(PROJECTS.url(id, "users", user, "roles", role))
    role, admin_id = await ROLES.find(admin, "admin"), (await admin.client(Cloud).token()).user_id
    await admin.client(Keystone).put(PROJECTS.url(id, "users", admin_id, "roles", role))
    scoped = Config.load({"username": "admin", "project_name": name}, os.environ)
    own_admin = await stack.enter_async_context(Cloud(scoped))
    for service, path, key, limits in (
        (Neutron, "/quotas", "quota", ("router", "security_group", "security_group_rule")),
        (Nova, "/os-quota-sets", "quota_set", ("instances", "cores", "ram", "server_groups")),
        (Cinder, "/os-quota-sets", "quota_set", ("volumes",)),
    ):
        await admin.client(service).put(f"{path}/{id}", {key: dict.fromkeys(limits, -1)})
        stack.push_async_callback(admin.client(service).delete, f"{path}/{id}")
    kind = await create(VOLUME_TYPES, {"name": name, "os-volume-type-access:is_public": False})
    access = {"addProjectAccess": {"project": id}}
    await admin.client(Cinder).post(VOLUME_TYPES.url(kind, "action"), access)

    # Frequent polls would take the processor from the services that they wait for.
    login = {"username": name, "project_name": name, "password": password, "poll_interval": 2}
    http = await stack.enter_async_context(httpx.AsyncHTTPTransport())
    transport = _ByAdmin(http, own_admin, families, changes=["/qos/"])
    project = Project(Config.load(login, os.environ), transport, admin, time.time, families)
    formats = {"disk_format": "raw", "container_format": "bare"}
    image = await create(IMAGES, {"name": "other-image", **formats}, project.session)
    await project.session.client(Glance).request(
        "PUT",
        IMAGES.url(image, "file"),
        bytes(4096),
        headers={"Content-Type": "application/octet-stream"},
    )
    await project.find_given({"other-type": name})
    stack.push_async_callback(_empty, project)
    return project


async def _empty(project):
    """Remove whatever a trial has left, one collection at a time and the last one first."""
    with anyio.fail_after(600):
        while things := [each for each in await look(project) if not each.is_default]:
            things = [each for each in things if not each.listing.goes_with_parent]
            last = next((each.listing for each in reversed(things) if each.collection), None)
            for thing in things:
                if thing.collection and thing.listing is not last:
                    continue
                with suppress(ResourceError):
                    await thing.remove(project.session)
            await anyio.sleep(1)
    for group in await SECURITY_GROUPS.list(project.admin, project_id=project.id):
        await SECURITY_GROUPS.delete(project.admin, group["id"])
