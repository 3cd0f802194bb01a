"""Create, plan, update and delete other people's templates on the real services.

    python -m tests.openstack.live.public_templates FOLDER [--match TEXT]... [--jobs N]

FOLDER has the templates and a manifest.yaml that lists them. The `OS_*` variables describe a
cloud with every service. Each job has a user and a project of its own, and the services are asked
what is left there. No guest runs in the test cloud, so this script sends the signals that a
guest would.
"""

import argparse
import asyncio
import json
import os
import re
import sys
import time
import uuid
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import yaml

from stoker import Engine, InvalidInput, MemoryStore, Missing, StokerError
from stoker.catalog.catalog import Catalog
from stoker.loader import load
from stoker_openstack import Cloud, Config
from stoker_openstack.apis import keystone
from stoker_openstack.apis.glance import IMAGES, Glance
from stoker_openstack.apis.neutron import NETWORKS, SECURITY_GROUP_RULES, SUBNETS
from stoker_openstack.apis.nova import AGGREGATES, Nova
from stoker_openstack.apis.octavia import LOAD_BALANCERS
from tests.openstack.nova.support import NETWORK, ROUTED, everything, part, public_key, ref
from tests.openstack.session import BareSession
from tests.openstack.stacks import template

TIMEOUT = 600
NO_IMAGE = re.compile(r'no image has the name or ID "(.+?)"')
CANNOT_RUN_HERE = {
    "cfn/F17/VPN_Service.template": "it asks for sha1, which this Neutron has dropped",
    "hot/barbican/order.yaml": "its expiration is in the past",
    "hot/blazar/blazar_host.yaml": "it enrols a host that the cloud lacks, which takes an admin",
    "hot/blazar/blazar_lease.yaml": "it reserves four hosts, and none is enrolled",
    "hot/zun/webapp.yaml": 'it names a network "private", which the project lacks',
}


class PublicTemplate:
    """One entry of the manifest."""

    def __init__(self, folder, entry):
        self.name, self.heat, self.given = entry["template"], entry["heat"], entry.get("parameters")
        self.needs_url = "needs_url" in entry
        environments = [folder / each for each in entry["environments"] if each != "none.yaml"]
        self.source = load(folder / self.name, environments, root=folder)
        self.text = self.source.files[self.source.template]
        self.is_cfn = "heat_template_version" not in self.document()
        self.types = {
            self.get(each, "type") for each in self.get(self.document(), "resources").values()
        }
        self.needs_admin = any(re.search("::Keystone::|Aggregate", each) for each in self.types)
        # An instance that names no network gets the project's only one.
        self.brings_network = {"OS::Neutron::Net", "AWS::EC2::Instance"} <= self.types

    def document(self):
        return json.loads(self.text) if self.text.lstrip()[0] == "{" else yaml.safe_load(self.text)

    def get(self, part, key):
        return part.get(key.capitalize() if self.is_cfn else key) or {}

    def skip_reason(self, catalog):
        """Why it cannot run, as far as can be told beforehand."""
        if self.heat["status"] != "CREATE_COMPLETE":
            return f"Heat cannot create it either: {self.heat['reason']}"
        if self.name in CANNOT_RUN_HERE:
            return CANNOT_RUN_HERE[self.name]
        if self.needs_url:
            return "it fetches a template from the internet"
        named = {each for each in self.types if each.startswith(("OS::", "AWS::"))}
        if lacking := sorted(named - set(catalog.names())):
            return f"stoker has no {', '.join(lacking)}"
        return ""

    def parameters(self, prerequisites, unique):
        """Those of the create, and those of the update, which resizes or describes anew."""
        choices = {
            r"(?!agent_).*image.*": ["tiny"],
            # These templates give m1.tiny another image, which would make a resize a replacement.
            r"InstanceType": ["m1.small", "m1.medium"],
            r".*flavor(_name)?|instance_type": ["m1.tiny", "m1.small", "m1.medium"],
            r"key_?name|ssh_key(_name)?": [prerequisites["key"]],
            r"(public|external)_?net.*": [prerequisites["public"]],
            r"(internal_|private_)?(network|net)(_id)?": [prerequisites.get("net")],
            r"(internal_|private_)?sub_?net(work)?(_id)?": [prerequisites.get("subnet")],
            r"security_group(_name)?": [prerequisites["group"]],
            r"(project_|user_)?name|region_id": [unique],
            r"parent_region_id": [f"{unique}-parent"],
            r"(project|user|group_role)_domain": ["default"],
            r"user_default_project|group_role_project": [prerequisites["project"]],
            r"user_groups": [prerequisites["team"]],
            r"group_role": ["reader"],
            r"region": ["RegionOne"],
            r"(public|internal|admin)_url": ["https://service.test"],
            r"server\d_name": ["web"],
            r"hosts": [prerequisites.get("host")],
            r"metadata": [{"role": "first"}, {"role": "second"}],
            r".*description": ["first", "second"],
        }
        first, changes = dict(self.given or {}), {}
        for name, schema in self.get(self.document(), "parameters").items():
            limits = (each.get("allowed_values") for each in schema.get("constraints", ()))
            allowed = schema.get("AllowedValues") or next(filter(None, limits), None)
            fitting = (each for like, each in choices.items() if re.fullmatch(like, name, re.I))
            if values := [each for each in next(fitting, ()) if not allowed or each in allowed]:
                first[name] = values[0]
                changes[name] = values[:2][-1]
        return first, first | changes

    def edited(self):
        """For a template with no parameter to change: every resource gets other metadata."""
        document, key = self.document(), "Metadata" if self.is_cfn else "metadata"
        for each in self.get(document, "resources").values():
            each[key] = self.get(each, "metadata") | {"edited": True}
            if "description" in (properties := self.get(each, "properties")):
                properties["description"] = "edited"
        files = {**self.source.files, self.source.template: json.dumps(document, default=str)}
        return replace(self.source, files=files, documents={})


async def inventory(session):
    project = (await session.client(Cloud).token()).project_id
    found = set(await everything(session))
    for kind in (SUBNETS, SECURITY_GROUP_RULES, LOAD_BALANCERS):
        found |= {
            f"{kind.noun} {each['id']}" for each in await kind.list(session, project_id=project)
        }
    keys = (await session.client(Nova).get("/os-keypairs"))["keypairs"]
    return found | {f"key pair {each['keypair']['name']}" for each in keys}


async def admins_inventory(session):
    kinds = (keystone.PROJECTS, keystone.USERS, keystone.GROUPS, keystone.ROLES, keystone.REGIONS)
    return {f"aggregate {each['id']}" for each in await AGGREGATES.list(session)} | {
        f"{kind.noun} {each['id']}"
        for kind in (*kinds, keystone.SERVICES, keystone.ENDPOINTS)
        for each in await kind.list(session)
        if "stoker_token" in each  # other tests may be making projects
    }


class Project:
    """An engine, with a cloud and the objects that parameters may name."""

    def __init__(self, engine, cloud, prerequisites, inventory):
        self.engine, self.session, self.prerequisites = engine, BareSession(cloud), prerequisites
        self._inventory, self.images, self._signals = inventory, {}, 0

    async def run(self, public):
        """What was done. Raises if a step fails or leaves anything."""
        name, self._signals = f"public-{uuid.uuid4().hex[:8]}", 0
        first, then = public.parameters(self.prerequisites, name)
        source = public.source if first != then else public.edited()
        before = await self._inventory(self.session)
        guest = asyncio.create_task(self._send_guest_signals(name))
        try:
            await self._apply(name, public.source, first)
            made = len(await self._inventory(self.session) - before)
            steps = await self._apply(name, source, then)
            assert steps, "the update changed nothing"
        finally:
            with suppress(Missing):
                await (await self.engine.delete(name, timeout=TIMEOUT)).outputs()
            guest.cancel()
            with suppress(asyncio.CancelledError):
                await guest
        left = await self._inventory(self.session) ^ before
        assert not left, f"left or lost: {', '.join(sorted(left))}"
        done = ", ".join(f"{count} {op}" for op, count in steps.items())
        how = "parameters" if first != then else "an edit"
        return f"{made} objects; by {how}: {done}; {self._signals} signals"

    async def _apply(self, name, source, parameters):
        plan = await self._plan(name, source, parameters)
        await (await self.engine.start(plan, exact=False, timeout=TIMEOUT)).outputs()
        again = await self.engine.plan(
            name, source, parameters=parameters, refresh=True, save=False
        )
        left = [
            f"{each.op} {each.path}: {each.reason}" for each in again.steps if each.op != "keep"
        ]
        assert not left, f"the next plan would {'; '.join(left)}"
        return Counter(str(each.op) for each in plan.steps if each.op != "keep")

    async def _plan(self, name, source, parameters):
        """An image that the template insists on by name is made for it."""
        while True:
            try:
                plan = await self.engine.plan(name, source, parameters=parameters, save=False)
                if not (wanted := NO_IMAGE.search("\n".join(map(str, plan.warnings)))):
                    return plan
            except InvalidInput as error:
                if not (wanted := NO_IMAGE.search(str(error))):
                    raise
            assert wanted[1] not in self.images, f"the image {wanted[1]} is there, but not found"
            image = {"name": wanted[1], "disk_format": "raw", "container_format": "bare"}
            id = self.images[wanted[1]] = (await IMAGES.create(self.session, image))["id"]
            await self.session.client(Glance).request(
                "PUT",
                IMAGES.url(id, "file"),
                bytes(4096),
                headers={"Content-Type": "application/octet-stream"},
            )

    async def _send_guest_signals(self, name):
        while True:
            await asyncio.sleep(1)
            with suppress(StokerError):  # the stack is not there yet, or has moved on
                resources = await self.engine.resources(name)
                busy = {each.type for each in resources if each.status.endswith("IN_PROGRESS")}
                waiting = any(each.endswith("::WaitCondition") for each in busy)
                for each in resources:
                    if (signal := _signal_for(each, waiting)) is not None:
                        self._signals += 1
                        await self.engine.signal(name, each.path, signal)


def _signal_for(resource, waiting):
    if resource.type.endswith("Deployment") and resource.status.endswith("IN_PROGRESS"):
        return {"deploy_status_code": 0, "deploy_stdout": "", "deploy_stderr": ""}
    if waiting and resource.type.endswith("Handle") and resource.status == "CREATE_COMPLETE":
        fields = {"UniqueId": uuid.uuid4().hex, "Status": "SUCCESS", "Reason": "", "Data": ""}
        return fields if resource.type.startswith("AWS::") else {}
    return None


def _engine(cloud):
    def signal_url(stack, key):
        return f"https://signals.test/{stack}/{key}"

    return Engine(MemoryStore(), clients=[cloud], signal_url=signal_url)


@asynccontextmanager
async def temporary_stack(engine, *parts):
    """A stack for the length of the block. Gives its resources' IDs."""
    name = f"prerequisites-{uuid.uuid4().hex[:8]}"
    try:
        await (await engine.apply(name, template(*parts))).outputs()
        yield {each.path: each.physical_id for each in await engine.resources(name)}
    finally:
        with suppress(Missing):
            await (await engine.delete(name)).outputs()


@asynccontextmanager
async def tenant(admins_engine, config, networked=True):
    name, password = f"public-{uuid.uuid4().hex[:8]}", uuid.uuid4().hex
    roles = [{"role": "member", "project": ref("project")}]
    account = (
        part("project", "OS::Keystone::Project", name=name),
        part("user", "OS::Keystone::User", name=name, password=password, roles=roles),
        part("team", "OS::Keystone::Group"),
    )
    prerequisites = (
        part("key", "OS::Nova::KeyPair", name=name, public_key=public_key()),
        part("group", "OS::Neutron::SecurityGroup"),
        *((NETWORK, ROUTED) if networked else ()),
    )
    auth = {**config.auth, "username": name, "password": password, "project_name": name}
    async with (
        temporary_stack(admins_engine, *account) as owners,
        Cloud(replace(config, auth=auth)) as cloud,
        _engine(cloud) as engine,
        temporary_stack(engine, *prerequisites) as ids,
    ):
        project = Project(engine, cloud, owners | ids, inventory)
        project.prerequisites["public"] = await NETWORKS.find(project.session, "public")
        try:
            yield project
        finally:
            for id in project.images.values():
                await IMAGES.delete(project.session, id)


async def report(project, public, tally):
    began = time.monotonic()
    try:
        verdict, detail = "passed", await project.run(public)
    except (StokerError, AssertionError) as error:
        verdict, detail = "FAILED", " ".join(str(error).split())
    tally[verdict] += 1
    print(f"{verdict} {public.name} ({time.monotonic() - began:.0f} s): {detail}", flush=True)


async def run_all(publics, jobs, tally):
    config = Config.load({"username": "admin", "project_name": "admin"}, os.environ)
    for_members = iter([each for each in publics if not (each.needs_admin or each.brings_network)])
    async with Cloud(config) as admin, _engine(admin) as engine, AsyncExitStack() as exits:
        projects = [await exits.enter_async_context(tenant(engine, config)) for _ in range(jobs)]

        bare = await exits.enter_async_context(tenant(engine, config, networked=False))
        [host, *_] = (await Nova(admin).get("/os-services", binary="nova-compute"))["services"]
        admins = Project(
            engine, admin, projects[0].prerequisites | {"host": host["host"]}, admins_inventory
        )

        async def work(project, publics):
            for public in publics:
                await report(project, public, tally)

        # These come first, since a host can join a zone only while it has no servers.
        await work(admins, [each for each in publics if each.needs_admin])
        await asyncio.gather(
            work(bare, [each for each in publics if each.brings_network]),
            *(work(project, for_members) for project in projects),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--match", action="append", help="only paths that hold this text")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    tally, runnable, catalog = Counter(), [], Catalog()
    for entry in yaml.safe_load((options.folder / "manifest.yaml").read_bytes()):
        if any(text in entry["template"] for text in options.match or [""]):
            public = PublicTemplate(options.folder, entry)
            if skip_reason := public.skip_reason(catalog):
                tally["left out"] += 1
                print(f"left out {public.name}: {skip_reason}", flush=True)
            else:
                runnable.append(public)
    try:
        if runnable:
            asyncio.run(run_all(runnable, options.jobs, tally))
    finally:  # what a failure leaves also keeps its project from being deleted
        print(", ".join(f"{count} {verdict}" for verdict, count in sorted(tally.items())))
    sys.exit(0 if tally["passed"] and not tally["FAILED"] else 1)


if __name__ == "__main__":
    main()
