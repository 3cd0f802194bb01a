"""Zaqar's API, and the property type that names a queue."""

from __future__ import annotations

import re
import uuid
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Final, Unpack

from stoker.plugin import Custom, Invalid, Json, NotFound, Session
from stoker_openstack.client import Service
from stoker_openstack.client.faults import Fault
from stoker_openstack.client.service import RequestOptions
from stoker_openstack.collection import Collection, as_patch

if TYPE_CHECKING:
    import httpx

_CLIENT_ID: Final = str(uuid.uuid5(uuid.NAMESPACE_URL, "stoker"))


class Zaqar(Service):
    """The messaging service."""

    types = ("messaging", "message")
    major = 2

    def is_missing(self, fault: Fault) -> bool:
        return fault.status == 404 and "does not exist" in fault.message

    async def list(
        self, path: str, key: str | None, query: Mapping[str, Json], **options: Any
    ) -> list[Json]:
        """Zaqar refuses a page that is larger than it allows, where others shorten it."""
        unlimited = {name: each for name, each in query.items() if name != "limit"}
        return await super().list(path, key, unlimited, **options)

    async def request(
        self, method: str, path: str, body: Json = None, **options: Unpack[RequestOptions]
    ) -> httpx.Response:
        options["headers"] = {"Client-ID": _CLIENT_ID, **options.get("headers", {})}
        return await super().request(method, path, body, **options)


class _Queues(Collection):
    async def show(self, session: Session, id: str) -> Json:
        """Zaqar describes a queue that does not exist too, so one with no mark is looked for."""
        metadata = await session.client(Zaqar).get(self.url(id))
        if "stoker" not in metadata and not await self.named(session, id):
            raise NotFound(f'there is no queue "{id}"')
        return {"name": id, "metadata": metadata}

    async def list_around(self, session: Session, ids: Sequence[str]) -> Mapping[str, Json]:
        listed = await super().list_around(session, ids)
        return {id: {"name": id, "metadata": each["metadata"]} for id, each in listed.items()}

    async def update(self, session: Session, id: str, body: Json) -> Json:
        """Set some keys of the metadata, and remove those that are None."""
        patch = as_patch(body, within="/metadata")
        headers = {"Content-Type": "application/openstack-messaging-v2.0-json-patch"}
        metadata = await session.client(Zaqar).call("PATCH", self.url(id), patch, headers=headers)
        return {"name": id, "metadata": metadata}


QUEUES: Final = _Queues(Zaqar, "queue", "/queues", None, id_key="name", free_ids=True).listing(
    detailed="true"
)
SUBSCRIPTIONS: Final = Collection(
    Zaqar, "subscription", "/queues/{}/subscriptions", None, update_method="PATCH"
)


def check_queue_name(name: str) -> None:
    """Any name will do, since Zaqar makes a queue when it is first used."""
    if not re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII):
        raise Invalid("must be 1 to 64 letters, digits, dots, hyphens or underscores")


QueueName = Annotated[str, Custom("zaqar.queue")]
