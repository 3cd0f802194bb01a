"""Mailboxes in Swift. Each is a container, and each of its topics is an object."""

from __future__ import annotations

from contextlib import suppress
from typing import Final, Self

from stoker.plugin import Json, Mailboxes, NotFound, ResourceError, Session
from stoker_openstack.apis.swift import NEWEST, Swift, path_of
from stoker_openstack.swift import feeds, temp_urls

_LARGEST: Final = 1024 * 1024
"""The bytes that one signal may have, as at a signal URL."""
_PLACEHOLDER: Final = b"in progress"
"""What Heat puts in an object before the first signal."""


class SwiftMailboxes(Mailboxes):
    """Where every signal is kept, Swift moves each to an archive when the next arrives."""

    def __init__(self, session: Session) -> None:
        self._session, self._swift = session, session.client(Swift)
        self._archived: dict[tuple[str, str], bytes] = {}

    @classmethod
    def create(cls, session: Session) -> Self:
        return cls(session)

    async def scope(self) -> str:
        await self._swift.cloud.endpoint(Swift.types)
        return await self._swift.cloud.scope()

    async def open(self, mailbox: Json, *, keeps_all: bool) -> Json:
        name = mailbox["name"]
        archive = {"X-Versions-Location": name} if keeps_all else {}
        return await temp_urls.prepare(self._session, {**mailbox, "container": name}, archive)

    async def adopt(self, url: str) -> tuple[Json, str]:
        container, topic = temp_urls.place_of(url)
        place = {"scope": await self.scope(), "container": container, "is_heats": True}
        return place | {"topic": topic, "url": url}, topic

    def address(self, mailbox: Json, topic: str) -> str:
        return str(mailbox.get("url") or temp_urls.sign(mailbox, "PUT", topic))

    async def read(self, mailbox: Json, topic: str) -> list[bytes]:
        swift, container = await temp_urls.require_scope(self._session, mailbox), _of(mailbox)
        archived = await swift.objects(container, prefix=_archive_of(topic))
        for each in archived:
            if (container, each["name"]) not in self._archived:
                with suppress(NotFound):
                    body, _ = await self._fetch(container, each["name"])
                    self._archived[container, each["name"]] = body
        names = [each["name"] for each in archived if (container, each["name"]) in self._archived]
        signals = [self._archived[container, name] for name in names]
        with suppress(NotFound):
            body, written = await self._fetch(container, topic)
            # For a moment, a signal is in the archive and not yet overwritten.
            if _archive_of(topic) + written not in names:
                signals.append(body)
        return [each for each in signals if each != _PLACEHOLDER]

    async def _fetch(self, container: str, name: str) -> tuple[bytes, str]:
        """Return an object's content and its time. Anyone with the URL may have made it huge."""
        path = path_of(container, name)
        if int((await self._swift.head(path)).get("content-length", 0)) > _LARGEST:
            raise ResourceError(f"a signal has more than {_LARGEST} bytes")
        reply = await self._swift.request("GET", path, headers=NEWEST)
        return reply.content, reply.headers.get("x-timestamp", "")

    async def close(self, mailbox: Json) -> None:
        swift, container = await temp_urls.require_scope(self._session, mailbox), _of(mailbox)
        with suppress(NotFound):
            names = [each["name"] for each in await swift.objects(container)]
            if topic := mailbox.get("topic"):  # Heat's container serves a whole stack
                names = [n for n in names if n == topic or n.startswith(_archive_of(topic))]
            # The archive goes first, or else a delete would bring the signal before it back.
            for name in sorted(names, key=lambda name: "/" not in name):
                await swift.discard(path_of(container, name))
        await temp_urls.remove_if_unused(swift, {**mailbox, "container": container})

    async def deploy(self, feed: Json, deployment_id: str, config: Json) -> None:
        await feeds.deploy(self._session, feed, deployment_id, config)


def _of(mailbox: Json) -> str:
    return str(mailbox.get("container") or mailbox["name"])


def _archive_of(topic: str) -> str:
    return f"{len(topic):03x}{topic}/"
