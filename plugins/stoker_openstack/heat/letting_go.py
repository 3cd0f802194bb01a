"""Makes Heat give a stack up, without touching any of its objects.

Heat's `abandon` is usually turned off, and in some releases it deleted what nested stacks held. An
update that sets `deletion_policy: Retain` would resolve every name again, and could rebuild a
server. So each resource is declared external, which Heat neither updates nor deletes.
"""

from __future__ import annotations

from collections.abc import Callable

import anyio

from stoker.plugin import Json, NotFound, Refused, ResourceError
from stoker_openstack.apis.heat import Heat
from stoker_openstack.heat import reading

_EMPTY = {"heat_template_version": "2016-10-14", "description": "Its objects have moved to stoker."}
_WAIT_SECONDS = 900


async def let_go(heat: Heat, stack_id: str, is_adopted: Callable[[str], bool]) -> str:
    """Safe to repeat after an interruption. Returns what is left in Heat, if anything."""
    try:
        name = (await reading.find(heat, id=stack_id))["stack_name"]
    except NotFound:
        return ""
    path, stack = reading.path_of(name, stack_id), await reading.read_stack(heat, name, stack_id)
    if stack["template"].get("description") != _EMPTY["description"]:
        for each in reading.objects(stack):
            if each["resource_id"] and not is_adopted(each["resource_id"]):
                raise Refused(
                    f'"{each["name"]}" has an object in Heat that the stack here does not, so one '
                    "of the two has changed since the adoption"
                )
    listed = (await heat.get(f"{path}/resources"))["resources"]
    # One with no ID has no object, as with a wait condition.
    external = {
        each["resource_name"]: {"type": each["resource_type"], "external_id": physical_id}
        for each in listed
        if (physical_id := each["physical_resource_id"])
    }
    if external:
        await _update(heat, path, _EMPTY | {"resources": external})
    await _update(heat, path, _EMPTY)
    if not listed or any(map(_logs_in, reading.objects(stack))):
        return (
            f"Heat keeps an empty stack {name}, since servers may log in as its users; delete it "
            "with `openstack stack delete` once each has polled stoker"
        )
    await heat.delete(path)
    await _wait(heat, path, "DELETE", None)
    return ""


def _logs_in(resource: Json) -> bool:
    return "heat" in (resource["metadata"] or {}).get("os-collect-config", {})


async def _update(heat: Heat, path: str, template: Json) -> None:
    before = (await heat.get(path, resolve_outputs="false"))["stack"]["updated_time"]
    await anyio.sleep(1)  # Heat's times are in whole seconds
    await heat.call("PATCH", path, {"template": template, "disable_rollback": True})
    await _wait(heat, path, "UPDATE", before)


async def _wait(heat: Heat, path: str, action: str, before: str | None) -> None:
    with anyio.move_on_after(_WAIT_SECONDS):
        while True:
            try:
                stack = (await heat.get(path, resolve_outputs="false"))["stack"]
            except NotFound:
                if action == "DELETE":
                    return
                raise
            if action == "DELETE" or stack["updated_time"] != before:
                if stack["stack_status"] == f"{action}_COMPLETE":
                    return
                if stack["stack_status"] == f"{action}_FAILED":
                    reason = stack["stack_status_reason"]
                    raise ResourceError(f"Heat's {action.lower()} failed: {reason}")
            await anyio.sleep(1)
    raise ResourceError(f"Heat's {action.lower()} has not ended; try again when it has")
