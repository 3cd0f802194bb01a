"""The configs and deployments that are resources of a project's stacks."""

from __future__ import annotations

import contextlib
import uuid
from typing import NamedTuple

from stoker import Engine, Missing, ResourceInfo
from stoker.api.call import Call, timestamp
from stoker.ledger.software import SoftwareRecord
from stoker.plugin import Json
from stoker.plugin.values import masked_repr

_CONFIGS = {
    f"OS::Heat::{name}"
    for name in (
        *("SoftwareConfig", "StructuredConfig", "SoftwareComponent"),
        *("CloudConfig", "MultipartMime"),
    )
}
_DEPLOYMENTS = {"OS::Heat::SoftwareDeployment", "OS::Heat::StructuredDeployment"}


class StackSoftware(NamedTuple):
    configs: list[SoftwareRecord]
    deployments: list[SoftwareRecord]

    def __repr__(self) -> str:
        return masked_repr(self, "configs", "deployments")


class StackScanner:
    """Finds the configs and deployments in a project's stacks.

    A stack that holds none is not read again until it has a new event.
    """

    def __init__(self) -> None:
        self._without_software: dict[str, set[tuple[str, int]]] = {}

    async def scan(self, call: Call) -> StackSoftware:
        found, project = StackSoftware([], []), call.who.project
        states = [(stack.id, stack.cursor) for stack in await call.tenant.stacks()]
        without_software = self._without_software.get(project, set()).intersection(states)
        for state in states:
            if state not in without_software and not await _scan_stack(call, state[0], found):
                without_software.add(state)
        self._without_software[project] = without_software
        return found


async def _scan_stack(call: Call, stack_id: str, found: StackSoftware) -> bool:
    resources: list[ResourceInfo] = []
    with contextlib.suppress(Missing):
        resources = await call.tenant.resources(stack_id, reveal=True)
    relevant = [
        each for each in resources if each.plugin in _CONFIGS or each.plugin in _DEPLOYMENTS
    ]
    for each in relevant:
        if each.plugin in _CONFIGS and each.physical_id:
            found.configs.append(_config(each))
        elif derived := _derived_config(each):
            found.configs.append(derived)
            found.deployments.append(_deployment(each, derived["id"], derived))
    return bool(relevant)


def _derived_config(deployment: ResourceInfo) -> SoftwareRecord | None:
    if not (deployment.physical_id and (derived := deployment.data.get("derived_config"))):
        return None
    # A server runs each config ID only once, so every round needs a new ID.
    number = deployment.data.get("round", 0)
    config_id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{deployment.physical_id}/{number}"))
    # A report that is sent twice must not be taken for that of the next round. A URL with a query
    # is one round's already.
    inputs = [
        {**each, "value": f"{each['value']}?round={number}"}
        if each["name"] == "deploy_signal_id" and each["value"] and "?" not in each["value"]
        else each
        for each in derived["inputs"]
    ]
    made = timestamp(deployment.created)
    return {**derived, "id": config_id, "inputs": inputs, "creation_time": made}


async def configs_to_run(engine: Engine, project: str, server_id: str) -> list[SoftwareRecord]:
    """Return the configs that are deployed to a server, in the order in which it runs them."""
    in_stacks = await engine.indexed(f"deployments:{server_id}", project)
    configs = [config for each in in_stacks if (config := _derived_config(each.resource))]
    configs += await engine.software.deployed_to(project, server_id)
    return sorted(configs, key=lambda each: (each["name"] or "", each["creation_time"], each["id"]))


def _config(resource: ResourceInfo) -> SoftwareRecord:
    properties, attributes = resource.properties, resource.attributes
    group, config = properties.get("group", "Heat::Ungrouped"), attributes.get("config")
    if "configs" in attributes:
        group, config = "component", {"configs": attributes["configs"]}
    return {
        "id": resource.physical_id,
        "name": resource.physical_name,
        "group": group,
        "config": config,
        "options": properties.get("options") or {},
        "inputs": [_given(each) for each in properties.get("inputs") or ()],
        "outputs": [_given(each) for each in properties.get("outputs") or ()],
        "creation_time": timestamp(resource.created),
    }


def _given(fields: SoftwareRecord) -> SoftwareRecord:
    return {key: value for key, value in fields.items() if value is not None}


def _deployment(resource: ResourceInfo, config_id: str, derived: Json) -> SoftwareRecord:
    inputs, data = {each["name"]: each["value"] for each in derived["inputs"]}, resource.data
    return {
        "id": resource.physical_id,
        "config_id": config_id,
        "server_id": inputs["deploy_server_id"],
        "action": inputs["deploy_action"],
        "status": data["status"],
        "status_reason": data.get("reason", "") if data["status"] == "FAILED" else "",
        "input_values": resource.properties.get("input_values") or {},
        "output_values": data.get("outputs"),
        "creation_time": timestamp(resource.created),
        "updated_time": timestamp(resource.updated),
    }
