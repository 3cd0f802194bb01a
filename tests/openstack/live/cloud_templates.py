"""Creates, plans, updates and deletes each template of a folder, and asks what is left of it.

python -m tests.openstack.live.cloud_templates ../shared/cloud-templates [NAME...]

Each runs in a new project. `guest-deployment` needs real agents, so `tests/moving` runs it.
"""

import asyncio
import importlib
import json
import re
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from stoker import Engine, MemoryStore, Missing, load
from stoker.plugin import Refused
from stoker_openstack.apis.swift import Swift
from stoker_openstack.collection import Collection
from tests.openstack.live.projects import admins_project, new_project
from tests.openstack.session import BareSession
from tests.openstack.stacks import Stack
from tests.openstack.swift import guest

AT_ONCE = 4
_SIGNAL_URL = "http://signals.example.test/{}/{}"


def public_key():
    key = Ed25519PrivateKey.generate().public_key()
    return key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


async def signal(cloud, stack, step):
    url = await guest.attribute(stack, "handle", "endpoint")
    await guest.send(cloud, "PUT", url, {"status": "SUCCESS", "id": str(step)})


async def deploy(cloud, stack, step):
    if not step:
        stack.agent = await guest.Agent.of(cloud, stack)
    await stack.agent.run(result="done")


class Case(NamedTuple):
    changes: list
    """The parameters of each update, on top of those before."""
    first: dict = {}
    project: object = new_project
    guest: object = None
    keeps: str = "nothing"
    """The kind of object that the template asks to outlast it."""


def admins(*changes):
    return Case(list(changes), project=lambda: new_project(as_admin=True))


CASES = {
    "database": Case([{"size": 2, "database": "store"}]),
    "web-tier": Case([{"count": 3}, {"count": 1}]),
    "alarms": Case([{"threshold": 70}]),
    "aws-scaling": Case([{"Flavor": "m1.small"}]),
    "aws-vpc": Case([{"Address": "10.120.1.11"}]),
    "balancer-admin": admins({"limit": 6, "label": "second"}),
    "balancer-by-name": Case([{"algorithm": "SOURCE_IP", "weight": 2}]),
    "chain-and-tap": Case([{"label": "second"}]),
    "cluster": Case([{"nodes": 2}]),
    "container": Case([{"memory": 256}]),
    "deployment-transports": Case([{"word": "two"}], guest=deploy),
    "dns-zone": Case([{"ttl": 600, "addresses": "192.0.2.11,192.0.2.12"}]),
    "key-pair": Case([{"public_key": public_key()}, {"name": "b"}], {"public_key": public_key()}),
    "member-alarm": Case([{"label": "second"}]),
    "metal-port": Case([{"address": "52:54:00:00:00:02"}], project=admins_project),
    "network-policy": admins({"kbps": 2000, "label": "second"}),
    "queue": Case([{"metadata": {"a": 1}, "subscriber": "http://hooks.example.test/two"}]),
    "remote-stack": Case([{"word": "two"}]),
    "secrets": Case([{"payload": "two"}]),
    "share": admins({"client": "10.90.1.0/24", "label": "second", "size": 2}),
    "swift-container": Case([{"colour": "blue"}]),
    "swift-signal": Case([{"count": 2}], guest=signal),
    "trunk-and-routes": Case(
        [{"vlan": 102, "destination": "192.168.8.0/24", "outer_port": 2223, "host": "app"}]
    ),
    "volume": Case([{"size": 2, "flavor": "m1.small"}]),
    "volume-admin": admins({"iops": "600", "limit": 6})._replace(keeps="volume backup"),
    "vpn": Case([{"label": "second", "peer_cidr": "10.72.0.0/24"}]),
    "workflow": Case([{"word": "two", "greeting": "bye"}]),
    "lease": admins({"leased": True}, {"end": "2090-01-03 00:00"}),
}
ALONE = "lease"
"""Blazar enrols only a host that has no servers."""


def collections_for(text):
    """The top-level collections of each service whose types a template names."""
    names = {each.lower() for each in re.findall(r"OS::(\w+)::", text)}
    names |= {"neutron", "nova"} if "AWS::" in text else set()
    for name in sorted(names - {"heat", "swift"}):
        for each in vars(importlib.import_module(f"stoker_openstack.apis.{name}")).values():
            # Octavia keeps a record of quotas for any project that has ever used it.
            if isinstance(each, Collection) and "{}" not in each.path and each.noun != "quota":
                yield each


async def listed(session, text):
    """All that the services list for this user, as text by a description."""
    found = {}
    for kind in collections_for(text):
        with suppress(Refused):  # such as an admin's collection, or one that the cloud lacks
            for each in await kind.list(session):
                found[f"{kind.noun} {each.get(kind.id_key)}"] = json.dumps(each)
    containers = await session.client(Swift).get("", format="json")
    return found | {f"container {each['name']}": each["name"] for each in containers or ()}


async def play(path, case):
    async with (
        case.project() as cloud,
        Engine(MemoryStore(), clients=[cloud], signal_url=_SIGNAL_URL.format) as engine,
    ):
        stack, session, text = Stack(engine), BareSession(cloud), path.read_text()
        before, parameters = await listed(session, text), {}
        marks = {stack.name, (await cloud.token()).project_id}
        try:
            for step, change in enumerate([case.first, *case.changes]):
                parameters |= change
                async with anyio.create_task_group() as group:
                    if case.guest:
                        group.start_soon(case.guest, cloud, stack, step)
                    await stack.apply(load(path), parameters=parameters)
                marks |= {each for each in stack.ids.values() if len(each) > 30}
        finally:
            with suppress(Missing):
                await stack.delete()
        after = await listed(BareSession(cloud), text)
        return [
            name
            for name, described in after.items()
            if name not in before and any(mark in described for mark in marks)
            if not name.startswith(case.keeps)
        ]


async def main(folder, names):
    limiter, failed = anyio.CapacityLimiter(AT_ONCE), []

    async def run(name):
        async with limiter:
            began = time.monotonic()
            try:
                left = await play(folder / f"{name}.yaml", CASES[name])
                problem = left and f"it left {', '.join(left)}"
            except Exception as error:
                problem = "".join(traceback.format_exception(error, limit=-2))
            failed.extend([name] if problem else [])
            print(f"{name}: {problem or 'ok'} ({time.monotonic() - began:.0f} s)", flush=True)

    await asyncio.gather(*(run(name) for name in names if name != ALONE))
    if ALONE in names:
        await run(ALONE)
    print(f"{len(names) - len(failed)} of {len(names)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(Path(sys.argv[1]), sys.argv[2:] or list(CASES))))
