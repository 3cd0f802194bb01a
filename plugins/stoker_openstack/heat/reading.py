"""Builds a stack's export from Heat's ordinary read API."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterable, Iterator
from urllib.parse import unquote

import anyio

from stoker.plugin import Json, NotFound, Refused, ResourceError
from stoker_openstack.apis.heat import Heat
from stoker_openstack.client import segment


async def find(heat: Heat, **filters: str) -> Json:
    """Return the summary of a root stack that is at rest."""
    found = (await heat.call("GET", "/stacks", query=filters))["stacks"]
    if not found:
        raise NotFound(f'Heat has no stack "{next(iter(filters.values()))}" in this project')
    if len(found) > 1:  # an administrator may be shown those of every project
        raise Refused("Heat has several stacks of that name; log in as a member of its project")
    if found[0]["stack_status"].endswith("IN_PROGRESS"):
        raise Refused(f"the stack is {found[0]['stack_status']} in Heat; wait until that has ended")
    return found[0]


def path_of(name: str, stack_id: str) -> str:
    return f"/stacks/{segment(name)}/{segment(stack_id)}"


async def export(heat: Heat, name: str) -> dict[str, Json]:
    """Read a stack and all that it nests. Hidden parameters are masked, as Heat shows them."""
    summary = await find(heat, name=name)
    path = path_of(name, summary["id"])
    data = await read_stack(heat, name, summary["id"])
    data |= {part: await heat.get(f"{path}/{part}") for part in ("files", "environment")}
    if (await find(heat, id=summary["id"]))["updated_time"] != summary["updated_time"]:
        raise Refused("the stack was updated in Heat while it was being read; try again")
    return data


async def read_stack(heat: Heat, name: str, stack_id: str) -> dict[str, Json]:
    path = path_of(name, stack_id)
    stack = (await heat.get(path))["stack"]
    listed = (await heat.get(f"{path}/resources", with_detail="true"))["resources"]
    resources: dict[str, Json] = dict.fromkeys(each["resource_name"] for each in listed)

    async def read(resource: Json) -> None:
        resources[resource["resource_name"]] = await _read_resource(heat, path, resource)

    await for_each(listed, read)
    action, _, status = stack["stack_status"].partition("_")
    return {
        "name": name,
        "id": stack_id,
        "action": action,
        "status": status,
        "tags": stack.get("tags") or [],
        "template": await heat.get(f"{path}/template"),
        "parameters": stack["parameters"],
        "outputs": {each["output_key"]: each["output_value"] for each in stack.get("outputs", ())},
        "resources": resources,
    }


async def _read_resource(heat: Heat, stack_path: str, resource: Json) -> dict[str, Json]:
    name, physical_id = resource["resource_name"], resource["physical_resource_id"]
    action, _, status = resource["resource_status"].partition("_")
    if status == "IN_PROGRESS":
        raise Refused(
            f'"{name}" is {resource["resource_status"]} in Heat; wait until that has ended'
        )
    for link in resource["links"]:
        if link["rel"] == "nested":
            *_, nested_name, nested_id = map(unquote, link["href"].split("/"))
            return await read_stack(heat, nested_name, nested_id)
    attributes, data = resource.get("attributes") or {}, {}
    if is_deployment(resource) and physical_id:  # its own outputs are not among its attributes
        found = await heat.get(f"/software_deployments/{segment(physical_id)}")
        data = {"outputs": found["software_deployment"]["output_values"]}
    path = f"{stack_path}/resources/{segment(name)}"
    if "fingerprint" in attributes:  # a key pair, as Nova shows it
        attributes = (await heat.get(path, with_attr="private_key"))["resource"]["attributes"]
    shown = await heat.get(f"{path}/metadata")
    return {
        "name": name,
        "type": resource["resource_type"],
        "action": action,
        "status": status,
        "resource_id": physical_id,
        "resource_data": data,
        "attributes": attributes,
        "metadata": shown["metadata"],
    }


async def last_properties(heat: Heat, stack: Json, name: str) -> Json:
    """Return a resource's properties as its last event has them. Heat does not keep every event."""
    path = f"{path_of(stack['name'], stack['id'])}/resources/{segment(name)}/events"
    try:
        events = (await heat.get(path, sort_dir="desc", limit="1"))["events"]
        event = events and (await heat.get(f"{path}/{segment(events[0]['id'])}"))["event"]
    except NotFound:
        return {}
    is_complete = event and event["resource_status"].endswith("COMPLETE")
    return (is_complete and event.get("resource_properties")) or {}


async def for_each(
    items: Iterable[Json], work: Callable[[Json], Coroutine[Json, Json, None]]
) -> None:
    try:
        async with anyio.create_task_group() as tasks:
            for each in items:
                tasks.start_soon(work, each)
    except* ResourceError as errors:
        raise errors.exceptions[0] from None


def is_deployment(resource: Json) -> bool:
    """A type may have any alias. Once a deployment has run, its attributes are its record."""
    attributes = resource.get("attributes") or {}
    return "deploy_stdout" in attributes or {"server_id", "config_id"} <= attributes.keys()


def stacks(root: Json) -> Iterator[Json]:
    """Yield an export's stack and all that it nests."""
    yield root
    for each in root["resources"].values():
        yield from stacks(each) if "resources" in each else ()


def objects(stack: Json) -> Iterator[Json]:
    """Yield the resources of an export that are not stacks, at every depth."""
    for each in stacks(stack):
        yield from (own for own in each["resources"].values() if "resources" not in own)
