"""A REST collection: the objects of one kind under one path, with look-ups and shared polling."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, Self, TypeVar, cast

import anyio

from stoker.plugin import Ambiguous, Client, Json, NotFound, ResourceError, Session
from stoker_openstack.client import Cloud, Rejected, Service, segment

_UUID: Final = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.I)
_IDS_IN_A_QUERY: Final = 100
"""Web servers refuse a URL of more than about 8,000 characters."""

_SPARE_PLACES: Final = 50
"""Room in a page for objects that are newer than those which are wanted."""

T = TypeVar("T")


@dataclass(frozen=True)
class Collection:
    """One kind of object. `Resolve(NETWORKS.find)` is its look-up, and also its constraint."""

    service: type[Service]
    noun: str
    """What messages call one."""
    path: str
    """Such as `/networks`, or `/pools/{}/members` for `under`."""
    key: str | None
    """What one object is wrapped in, in requests and replies."""
    plural: str | None = ""
    """What a list is wrapped in: by default the path's last step, and None for nothing."""
    detail: str = ""
    """Added to the path to list whole objects, such as `/detail`."""
    id_key: str = "id"
    update_method: str = "PUT"
    version: str | None = None
    """The microversion of its requests."""
    id_filter: str | None = None
    """A filter that takes several IDs."""
    page_query: tuple[tuple[str, str], ...] = ()
    """Without such a filter, what a list asks so that its first page has the wanted objects."""
    name_filter: bool = True
    """A list can be narrowed by name."""
    free_ids: bool = False
    """An ID may be any text, and need not look like a UUID."""
    prefer_own: bool = False
    """Of objects that share a name, those of the caller's project are meant."""

    def under(self, parent: str) -> Self:
        """The objects within one parent."""
        return replace(self, path=self.path.format(segment(parent)))

    def listing(self, **query: str) -> Self:
        """The same objects, with more in `page_query`."""
        return replace(self, page_query=(*self.page_query, *query.items()))

    def url(self, id: str, *steps: str) -> str:
        """The path of one object, or of something beneath it."""
        return "/".join((self.path, *map(segment, (id, *steps))))

    async def create(self, session: Session, body: Json, *, version: str | None = None) -> Json:
        api = session.client(self.service)
        reply = await api.post(self.path, self._wrap(body), version=version or self.version)
        return self._seen(session, self._unwrap(reply))

    async def show(self, session: Session, id: str) -> Json:
        reply = await session.client(self.service).get(self.url(id), version=self.version)
        return self._seen(session, self._unwrap(reply))

    async def update(self, session: Session, id: str, body: Json) -> Json:
        self.forget(session, id)
        reply = await session.client(self.service).call(
            self.update_method, self.url(id), self._wrap(body), version=self.version
        )
        return reply and self._seen(session, self._unwrap(reply))

    async def delete(self, session: Session, id: str, **query: Json) -> None:
        session.client(_RunCache).seen.pop((self.path, id), None)
        await session.client(self.service).delete(self.url(id), version=self.version, **query)

    async def list(self, session: Session, **filters: Json) -> Sequence[Json]:
        """Some services ignore a filter or take it loosely, so check what comes back."""
        return await self._list(session, filters, one_page=False)

    async def list_by(self, session: Session, key: str, ids: Sequence[str]) -> Sequence[Json]:
        """As `list`, with a filter that takes any number of IDs."""
        listed: list[Json] = []
        for at in range(0, len(ids), _IDS_IN_A_QUERY):
            some = self._any_of(ids[at : at + _IDS_IN_A_QUERY])
            listed += await self.list(session, **{key: some})
        return listed

    async def list_around(self, session: Session, ids: Sequence[str]) -> Mapping[str, Json]:
        """By ID, what a list gives of these and others, at a cost that is not the project's size.

        It may leave out what exists, such as another project's. Only a 404 says "gone".
        """
        if self.id_filter:
            listed = await self.list_by(session, self.id_filter, ids)
        else:
            # Most services list the newest objects first, and those are most often wanted.
            query = dict(self.page_query) | {"limit": _page_size(ids)}
            listed = await self._list(session, query, one_page=True)
        return {str(each[self.id_key]): each for each in listed}

    async def show_many(self, session: Session, ids: Sequence[str]) -> Mapping[str, Json]:
        """By ID, those of these objects that `list_around` finds."""
        if len(ids) == 1:
            return {ids[0]: await self.show(session, ids[0])}
        listed = await self.list_around(session, ids)
        return {id: self._seen(session, listed[id]) for id in ids if id in listed}

    async def _list(self, session: Session, query: Json, *, one_page: bool) -> Sequence[Json]:
        plural = (
            self.path.rpartition("/")[2].replace("-", "_") if self.plural == "" else self.plural
        )
        api = session.client(self.service)
        return await api.list(
            self.path + self.detail, plural, query, version=self.version, one_page=one_page
        )

    async def watch(self, session: Session, id: str) -> Json:
        """As `show`, for polling: all who wait on this kind of object share one list call."""
        polls = session.client(_RunCache).polls
        if self not in polls:
            polls[self] = _SharedPoller(self)
        return await polls[self].read(session, id)

    async def known(self, session: Session, id: str) -> Json:
        """As `show`, but the copy that this run last saw will do. For what seldom changes."""
        cache, key = session.client(_RunCache), (self.path, id)
        async with cache.reading[key]:
            return cache.seen.get(key) or await self.show(session, id)

    async def visible(self, session: Session, id: str) -> Json:
        """As `known`, but None for an object that the cloud's policy hides, or that is gone."""
        try:
            return await self.known(session, id)
        except Rejected as error:
            if error.fault.status not in (403, 404):
                raise
            return None

    def forget(self, session: Session, id: str) -> None:
        """Say that the copy which `known` would give is out of date."""
        seen = session.client(_RunCache).seen
        if (self.path, id) in seen:
            seen[self.path, id] = None

    async def find(self, session: Session, value: str, **filters: Json) -> str:
        """The ID for a name or an ID. An object that this run has met costs no request."""
        if (self.path, value) in session.client(_RunCache).seen:
            return value
        if value and (self.free_ids or _UUID.fullmatch(value)) and "/" not in value:
            try:
                return str((await self.show(session, value))[self.id_key])
            except NotFound:
                pass  # it may yet be a name
        matches = await self.named(session, value, **filters) if value else []
        if len(matches) > 1 and self.prefer_own:
            project = (await session.client(Cloud).token()).project_id
            matches = [each for each in matches if each.get("project_id") == project] or matches
        if not matches:
            raise NotFound(f'no {self.noun} has the name or ID "{value}"')
        if len(matches) > 1:
            raise Ambiguous(self.noun, value, sorted(str(each[self.id_key]) for each in matches))
        return str(self._seen(session, matches[0])[self.id_key])

    async def named(self, session: Session, name: str, **filters: Json) -> Sequence[Json]:
        """The objects that have exactly this name."""
        query = {"name": name, **filters} if self.name_filter else {}
        listed = await self.list(session, **query)
        return [each for each in listed if each.get("name") == name]

    def _any_of(self, values: Sequence[str]) -> Json:
        """Return a filter's value that matches each of these. A list repeats the filter."""
        return values

    def _wrap(self, body: Json) -> Json:
        return {self.key: body} if self.key else body

    def _unwrap(self, reply: Json) -> Json:
        return reply[self.key] if self.key else reply

    def _seen(self, session: Session, found: Json) -> Json:
        if self.id_key in found:
            session.client(_RunCache).seen[self.path, str(found[self.id_key])] = found
        return found


def _page_size(ids: Sequence[str]) -> int:
    return 2 * len(ids) + _SPARE_PLACES


class Patched(Collection):
    """A collection whose updates are JSON patches."""

    async def update(self, session: Session, id: str, body: Json) -> Json:
        self.forget(session, id)
        patch = [{"op": "replace", "path": f"/{key}", "value": body[key]} for key in body]
        api = session.client(self.service)
        return await api.call("PATCH", self.url(id), patch, version=self.version)


def as_patch(changes: Mapping[str, Json], within: str = "") -> list[Json]:
    """Return the JSON patch that sets some keys, and removes those whose value is None."""
    patch: list[Json] = []
    for key, value in changes.items():
        path = f"{within}/{key.replace('~', '~0').replace('/', '~1')}"
        step = {"op": "remove"} if value is None else {"op": "add", "value": value}
        patch.append(step | {"path": path})
    return patch


class WithOperators(Collection):
    """A collection whose filters take an operator, as in `id=in:a,b`."""

    def _any_of(self, values: Sequence[str]) -> Json:
        return f"in:{','.join(values)}"


async def once(session: Session, key: Hashable, fetch: Callable[[], Awaitable[T]]) -> T:
    """Return what `fetch` gives, and call it once in a run. It is for what no run changes."""
    cache = session.client(_RunCache)
    async with cache.reading[key]:
        if key not in cache.fetched:
            cache.fetched[key] = await fetch()
    return cast(T, cache.fetched[key])


@dataclass
class _PollBatch:
    """One polling request, and the IDs of the objects that it is for."""

    ids: set[str] = field(default_factory=set)
    found: Mapping[str, Json] | None = None
    error: ResourceError | None = None


class _SharedPoller:
    """Polls one collection for many readers, with one request for each batch.

    A reader joins the next batch, so it never gets a result that was fetched before it called.
    """

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._next = _PollBatch()
        self._lock = anyio.Lock()
        self._next_poll_at = 0.0
        self._unlisted: set[str] = set()
        """The objects that are too old to be on the first page of the list."""
        self._reads_alone = False
        """The service has refused the list, or ignored its filter or its limit."""

    async def read(self, session: Session, id: str) -> Json:
        joined = self._next
        joined.ids.add(id)
        # Whoever comes first asks for all. If it is cancelled, the next one does.
        async with self._lock:
            if joined.found is None:
                await self._run(session, joined)
        if joined.error is not None:
            raise joined.error.with_traceback(None)
        return (joined.found or {}).get(id) or await self._collection.show(session, id)

    async def _run(self, session: Session, joined: _PollBatch) -> None:
        await session.client(Cloud).token()  # which reads the settings off the loop
        interval = session.client(Cloud).config.poll_interval
        # Those who wake together arrive a moment apart, and should not wait out a whole rest.
        await anyio.sleep_until(max(self._next_poll_at, anyio.current_time() + interval / 20))
        if joined is self._next:
            self._next = _PollBatch()
        self._next_poll_at = anyio.current_time() + interval
        try:
            joined.found = await self._fetch(session, sorted(joined.ids))
        except ResourceError as error:
            joined.found, joined.error = {}, error

    async def _fetch(self, session: Session, ids: Sequence[str]) -> Mapping[str, Json]:
        """Read as many as a list can give. The others are then read alone."""
        kind = self._collection
        if len(ids) == 1:
            return {ids[0]: await kind.show(session, ids[0])}
        if self._reads_alone or not (kind.id_filter or len({*ids} - self._unlisted) > 1):
            return {}
        try:
            found = await kind.list_around(session, ids)
        except Rejected:
            self._reads_alone = True
            return {}
        self._reads_alone = len(found) > _page_size(ids)
        self._unlisted.update(id for id in ids if found and id not in found)
        return found


class _RunCache(Client):
    """The objects and pollers of one run. It is a client so that it ends with the run."""

    needs_credentials = False

    def __init__(self) -> None:
        self.seen: dict[tuple[str, str], Json] = {}
        """The last copy of each object that exists, by path and ID; None if it has changed."""
        self.reading: defaultdict[Hashable, anyio.Lock] = defaultdict(anyio.Lock)
        self.fetched: dict[Hashable, object] = {}
        self.polls: dict[Collection, _SharedPoller] = {}
