"""A stack on an engine that may run providers, and the processes that those are."""

import contextlib
import os

import psutil
import yaml

from stoker import Catalog, Engine, MemoryStore, Missing
from tests.openstack.stacks import Stack, template
from tests.terraform.real.services import SETTINGS


def engine_with(store=None, **settings):
    merged = {"terraform": SETTINGS["terraform"] | settings}
    return Engine(store or MemoryStore(), catalog=Catalog(host_access=True), settings=merged)


@contextlib.asynccontextmanager
async def open_stack(**settings):
    async with engine_with(**settings) as engine:
        yield (stack := Stack(engine))
        with contextlib.suppress(Missing):
            await stack.delete()


def document(text="", *, outputs=None, **configurations):
    """A template of the resources in some YAML, and of a configuration for each named provider."""
    own = {
        name: {"type": f"TF::Provider::{name}", "properties": each}
        for name, each in configurations.items()
    }
    return template(yaml.safe_dump(own), text or "{}", outputs=outputs)


def running_providers(parent=None):
    children = psutil.Process(parent or os.getpid()).children()
    alive = (each for each in children if each.status() != psutil.STATUS_ZOMBIE)
    return [each for each in alive if "terraform-provider-" in " ".join(each.cmdline())]


async def order_of(stack, since=0):
    """The creates and deletes that have completed, such as `DELETE file`."""
    events = [each async for each in stack.engine.events(stack.name)][since:]
    done = (each for each in events if each.resource and each.kind == "status")
    statuses = ((each.status.partition("_"), each.resource) for each in done)
    return [
        f"{action} {path}"
        for (action, _, state), path in statuses
        if state == "COMPLETE" and action in ("CREATE", "DELETE")
    ]


async def event_count(stack):
    return len([each async for each in stack.engine.events(stack.name)])
