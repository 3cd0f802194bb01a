"""Builds a stack's export from Heat's ordinary read API."""

from __future__ import annotations

from collections.abc import Iterator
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

    try:
        async with anyio.create_task_group() as tasks:
            for each in listed:
                tasks.start_soon(read, each)
    except* ResourceError as errors:
        raise errors.exceptions[0] from None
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
    if "deploy_stdout" in attributes and physical_id:  # its own outputs are not among them
        found = (await heat.get(f"/software_deployments/{segment(physical_id)}"))[
            "software_deployment"
        ]
        data = {"outputs": found["output_values"]}
    return {
        "name": name,
        "type": resource["resource_type"],
        "action": action,
        "status": status,
        "resource_id": physical_id,
        "resource_data": data,
        "attributes": attributes,
        "metadata": (await heat.get(f"{stack_path}/resources/{segment(name)}/metadata"))[
            "metadata"
        ],
    }


def objects(stack: Json) -> Iterator[Json]:
    """Yield the resources of an export that are not stacks, at every depth."""
    for each in stack["resources"].values():
        yield from objects(each) if "resources" in each else [each]
