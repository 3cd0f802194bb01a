"""Mistral's API, and the property type that names a workflow."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Final

from stoker.plugin import Json, NotFound, Resolve, Session
from stoker_openstack.client import Cloud, Service
from stoker_openstack.collection import Collection, WithOperators


class Mistral(Service):
    """The workflow service."""

    types = ("workflowv2", "workflow")
    major = 2

    async def send_text(self, method: str, path: str, text: str) -> Json:
        """Send a definition. Mistral answers in JSON, but refuses a request that asks for that."""
        headers = {"Content-Type": "text/plain; charset=utf-8", "Accept": "*/*"}
        return await self.call(method, path, text.encode(), headers=headers)


async def is_own(session: Session, found: Json) -> bool:
    project = (await session.client(Cloud).token()).project_id
    return bool(found.get("project_id", project) == project)


class _Named(WithOperators):
    """Objects whose names serve as their IDs. A name also reaches other projects' public ones."""

    async def show(self, session: Session, id: str) -> Json:
        found = await session.client(Mistral).get(self.url(id))
        if not await is_own(session, found):
            raise NotFound(f'this project has no {self.noun} "{id}"')
        return found

    async def list_around(self, session: Session, ids: Sequence[str]) -> Mapping[str, Json]:
        # A name alone never reaches a workflow that is in a namespace.
        listed = await self.list_by(session, "name", ids)
        return {
            each["name"]: each
            for each in listed
            if not each.get("namespace") and await is_own(session, each)
        }

    async def delete(self, session: Session, id: str, **query: Json) -> None:
        await self.show(session, id)
        await super().delete(session, id, **query)

    async def find(self, session: Session, value: str, **filters: Json) -> str:
        """The name of an object of this project, or else the ID."""
        try:
            found = await session.client(Mistral).get(self.url(value))
        except NotFound:
            raise NotFound(f'no {self.noun} has the name or ID "{value}"') from None
        return str(found["name"]) if await is_own(session, found) else value


WORKFLOWS: Final = _Named(Mistral, "workflow", "/workflows", None, id_key="name", id_filter="name")
CRON_TRIGGERS: Final = _Named(
    Mistral, "cron trigger", "/cron_triggers", None, id_key="name", id_filter="name"
)
EXECUTIONS: Final = Collection(Mistral, "execution", "/executions", None)

WorkflowName = Annotated[str, Resolve(WORKFLOWS.find)]


def decoded(value: Json) -> Json:
    """Mistral gives its maps as JSON text."""
    return (json.loads(value) if isinstance(value, str) and value else value) or {}


async def execute(
    session: Session, workflow: str, given: Mapping[str, Json], params: Json, **fields: str
) -> None:
    """Start an execution. One that has an `id` is started only once."""
    found = await session.client(Mistral).get(WORKFLOWS.url(workflow))  # or Mistral answers 500
    body = {"workflow_id": found["id"], "input": json.dumps(given), "params": json.dumps(params)}
    await EXECUTIONS.create(session, body | fields)
