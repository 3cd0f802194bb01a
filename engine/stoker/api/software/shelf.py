"""Keeps the configs and deployments that belong to no stack.

Each is the one output of an empty stack, in a namespace that no project's name can spell. So every
store keeps them, and copies them, with no table of their own.
"""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Callable

from stoker import Engine, Missing, StackInfo, StalePlan
from stoker.plugin import Json

Record = dict[str, Json]

CONFIG, DEPLOYMENT = "software_config", "software_deployment"

_TEMPLATE = {
    "heat_template_version": "2021-04-16",
    "parameters": {"record": {"type": "json", "hidden": True}},
    "outputs": {"record": {"value": {"get_param": "record"}}},
}


class Shelf:
    """One project's records of one kind."""

    def __init__(self, engine: Engine, project: str, kind: str) -> None:
        self._tenant = engine.tenant(f"{project}/{kind}", clients=())

    async def all(self) -> list[Record]:
        """Oldest first."""
        return [record for stack in await self._tenant.stacks() if (record := _record(stack))]

    async def get(self, record_id: str) -> Record | None:
        with contextlib.suppress(Missing):
            stack_id, _ = await self._tenant.locate(_name(record_id))  # a miss looks for no hint
            return _record(await self._tenant.stack(stack_id))
        return None

    async def add(self, fields: Record) -> Record:
        return await self._put({"id": str(uuid.uuid4()), **fields}, "")

    async def change(self, record_id: str, edit: Callable[[Record], Record]) -> Record:
        """Raises `StalePlan` rather than undo a change that another server is making."""
        stack = await self._tenant.stack(_name(record_id))
        if stack.status.endswith("IN_PROGRESS"):  # its output is not yet its goal's
            raise StalePlan("another change to it is under way; try again")
        return await self._put(edit(stack.outputs["record"].value), stack.revision)

    async def remove(self, record_id: str) -> None:
        await (await self._tenant.delete(_name(record_id))).wait()

    async def _put(self, record: Record, revision: str) -> Record:
        name = _name(record["id"])
        run = await self._tenant.apply(
            name, _TEMPLATE, parameters={"record": record}, if_revision=revision
        )
        await run.outputs()
        return record


def _name(record_id: str) -> str:
    return f"record-{record_id}"


def _record(stack: StackInfo) -> Record | None:
    output = stack.outputs.get("record")
    return output.value if output else None
