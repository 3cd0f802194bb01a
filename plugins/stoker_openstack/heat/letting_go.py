"""Makes Heat give a stack up, without touching any of its objects.

Heat's `abandon` is usually turned off, and in some releases it deleted what nested stacks held. So
each stack, from the root down, is updated to retain its objects, and then the root is deleted.

Any update in Heat may replace or rebuild something, as when an image's name has moved. So a first
update changes nothing and forbids every change, and only if Heat passes that is the policy set.
"""

from __future__ import annotations

import glob
from collections.abc import Callable, Collection

import anyio

from stoker.plugin import Json, NotFound, Refused, ResourceError
from stoker_openstack.apis.heat import Heat
from stoker_openstack.client import segment
from stoker_openstack.heat import reading, retaining

_EMPTY = {"heat_template_version": "2013-05-23", "description": "Its objects have moved to stoker."}
_WAIT_SECONDS = 900


async def let_go(heat: Heat, stack_id: str, is_adopted: Callable[[str], bool]) -> str:
    """Safe to repeat after an interruption. Returns what is left in Heat, if anything."""
    try:
        name = (await reading.find(heat, id=stack_id))["stack_name"]
    except NotFound:
        return ""
    path, stack = reading.path_of(name, stack_id), await reading.read_stack(heat, name, stack_id)
    was_emptied = stack["template"].get("description") == _EMPTY["description"]
    if not was_emptied:
        _check(stack, is_adopted)
        disposable = await _disposable(heat, stack)
        await _retain(heat, stack, disposable, is_probed=False)
        retained = await reading.read_stack(heat, name, stack_id)
        if any(retaining.lacking(each, disposable) for each in reading.stacks(retained)):
            raise Refused("the stack was changed in Heat meanwhile; try again")
    if was_emptied or any(map(_logs_in, reading.objects(stack))):
        await _update(heat, path, "PUT", {"template": _EMPTY})
        return (
            f"Heat keeps an empty stack {name}, since servers may log in as its users; delete it "
            "with `openstack stack delete` once none does"
        )
    await heat.delete(path)
    await _wait(heat, path, "DELETE", None)
    return ""


def _check(root: Json, is_adopted: Callable[[str], bool]) -> None:
    for stack in reading.stacks(root):
        for name, each in stack["resources"].items():
            if each["status"] != "COMPLETE" or each["action"] in ("INIT", "DELETE", "SUSPEND"):
                raise Refused(
                    f'"{name}" is {each["action"]}_{each["status"]} in Heat, and an update there '
                    "could replace it; mend it in Heat first"
                )
            if each.get("resource_id") and not is_adopted(each["resource_id"]):
                raise Refused(
                    f'"{name}" has an object in Heat that the stack here does not, so one of the '
                    "two has changed since the adoption"
                )


async def _disposable(heat: Heat, root: Json) -> set[str]:
    """Return the IDs of the deployments that an update would run again, and a delete would not."""
    found = set()
    for each in reading.objects(root):
        if reading.is_deployment(each) and each["resource_id"]:
            made = await heat.get(f"/software_deployments/{segment(each['resource_id'])}")
            config_id = segment(made["software_deployment"]["config_id"])
            config = (await heat.get(f"/software_configs/{config_id}"))["software_config"]
            parts = config["config"]["configs"] if config["group"] == "component" else ()
            actions = {action for part in parts for action in part["actions"]}
            if actions >= {"UPDATE", "DELETE"}:
                raise Refused(
                    f'Heat cannot give up "{each["name"]}" without running one of its scripts, '
                    "since its component has one for UPDATE and one for DELETE"
                )
            if "UPDATE" in actions:
                found.add(each["resource_id"])
    return found


async def _retain(heat: Heat, stack: Json, disposable: Collection[str], is_probed: bool) -> None:
    """A parent comes first, since its update gives each nested stack its original template."""
    if names := retaining.lacking(stack, disposable):
        path = reading.path_of(stack["name"], stack["id"])
        files = retaining.files_with_sizes_kept(await heat.get(f"{path}/files"))
        template = retaining.with_sizes_kept(stack["template"])

        async def update(template: Json, may_change: Collection[str]) -> None:
            registry = {"resources": _restrictions(stack, may_change)}
            environment = {"resource_registry": registry}
            body = {"template": template, "files": files, "environment": environment}
            await _update(heat, path, "PATCH", body)

        try:
            if not is_probed:
                await update(template, ())
            await update(retaining.retained(template, stack, names), names)
        except ResourceError as error:
            raise Refused(
                f"Heat still owns the stack, since it cannot let go without a change: {error}"
            ) from None
        is_probed = True
    nested = [each for each in stack["resources"].values() if "resources" in each]
    await reading.for_each(nested, lambda each: _retain(heat, each, disposable, is_probed))


def _restrictions(stack: Json, may_change: Collection[str] = ()) -> Json:
    """Forbid the replacement of every object, and the update of all but those named."""
    return {
        glob.escape(name): _restrictions(each)
        if "resources" in each
        else {"restricted_actions": ["replace"] + ["update"] * (name not in may_change)}
        for name, each in stack["resources"].items()
    }


def _logs_in(resource: Json) -> bool:
    polls = "heat" in (resource["metadata"] or {}).get("os-collect-config", {})
    return polls or '"user_id"' in str(resource["attributes"].get("signal"))


async def _update(heat: Heat, path: str, method: str, body: Json) -> None:
    before = (await heat.get(path, resolve_outputs="false"))["stack"]["updated_time"]
    await anyio.sleep(1)  # Heat's times are in whole seconds
    await heat.call(method, path, body | {"disable_rollback": True})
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
    raise ResourceError(
        f"Heat's {action.lower()} has not ended and may be stuck; try again, to start a new one"
    )
