"""One object of a provider: how its state is stored, and how it is read again.

| Key of the row's data | Value |
| --- | --- |
| `state`, `private`, `identity` | What the provider last gave. The last two are in base64 |
| `version`, `schema_version` | The versions of the provider and of the schema that gave that |
| `id` | Its `object_id`, which the engine takes as the row's ID |
| `folder` | The working directory of its create |
| `account` | The `Setup.account` under which it was last seen |
| `claimed` | The state that came with a failed update, which may be false |
| `gone` | True once it has been seen to be gone |
| `error` | Why its create failed after it had made the object |
| `unfinished` | True if it was found after a crash, and has yet to be brought to its properties |
"""

from __future__ import annotations

import contextlib
import os
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence

from stoker.plugin import Json, Refused, ResourceError, Session
from stoker_terraform.binaries import order
from stoker_terraform.diagnostics import ProviderError
from stoker_terraform.names import address_of, object_id
from stoker_terraform.pool import Pool, Setup
from stoker_terraform.protocol import Api, Instance
from stoker_terraform.schema import Schema
from stoker_terraform.schema_cache import Provider


def check_version(provider: Provider, data: Mapping[str, Json]) -> None:
    name, installed = provider.binary.name, provider.binary.version
    if order(stored := data.get("version", installed)) > order(installed):
        raise Refused(
            f"it was stored by the provider {name} {stored}, and the one that is installed is "
            f"{installed}; install {stored} or a later one"
        )


class Object:
    """One object, as a provider with one setup sees it.

    With no `data`, it is the object that `id` imports.
    """

    def __init__(
        self,
        session: Session,
        setup: Setup,
        schema: Schema,
        id: str,
        token: str,
        data: Mapping[str, Json],
        warn: Callable[[str], object] | None = None,
        secrets: Sequence[Json] = (),
    ) -> None:
        self._pool, self._warn, self._secrets = session.client(Pool), warn, secrets
        self.setup, self._schema, self._id, self._token, self.data = setup, schema, id, token, data

    @property
    def api(self) -> Api:
        return self._pool.api(self.setup, self._warn)

    async def stored(self) -> Instance:
        """Return what is known of it, in the installed provider's schema."""
        data = self.data
        if "state" not in data:
            return await self.api.start_import(self._schema, self._id)
        check_version(self.setup.provider, data)
        if self.is_current:
            return Instance(data["state"], b64decode(data["private"]), b64decode(data["identity"]))
        # The identity has a schema of its own, and the next read gives it anew.
        state = await self.api.upgrade(self._schema, data["schema_version"], data["state"])
        return Instance(state, b64decode(data["private"]))

    @property
    def is_current(self) -> bool:
        """Whether the installed provider has stored it."""
        versions = self.data.get("version"), self.data.get("schema_version")
        return versions == (self.setup.provider.binary.version, self._schema.version)

    async def read(self) -> Instance | None:
        """Return the object as it is, or None if it is gone and cannot be anywhere else."""
        stored, data = await self.stored(), self.data
        if found := await self.api.read(self._schema, stored):
            return found
        if "claimed" in data and self.is_current:  # that update may have renamed it
            found = await self.api.read(self._schema, Instance(data["claimed"], stored.private))
        folder = data.get("folder", self.setup.folder)
        if not found and folder != self.setup.folder and os.path.isdir(folder):  # noqa: ASYNC240, PTH112
            self.setup = self.setup.within(folder)  # a path in its state may be relative
            found = await self.api.read(self._schema, stored)
        if not found and data and data.get("account", "") != self.setup.account(self._token):
            raise Refused(
                "it is not found, but the variables that terraform.environment names have changed "
                "since it was last seen, so it may be in another account; run with the earlier "
                "ones or, if it is really gone, drop it with `stoker forget`"
            )
        return found

    def record(self, instance: Instance) -> dict[str, Json]:
        """Return the keys of the data that must change to store an instance."""
        wanted = {
            "id": object_id(self.setup, self._schema, instance.state, self._secrets),
            "state": instance.state,
            "private": b64encode(instance.private).decode(),
            "identity": b64encode(instance.identity).decode(),
            "version": self.setup.provider.binary.version,
            "schema_version": self._schema.version,
            "folder": self.data.get("folder", self.setup.folder),
            "account": self.setup.account(self._token) or None,
            "claimed": None,
            "gone": None,
            "unfinished": None,
        }
        return {key: each for key, each in wanted.items() if self.data.get(key) != each}


async def read_if_same(before: Object | None, after: Object) -> tuple[Instance | None, bool]:
    """Read an object under a new configuration, and say whether that still leads to the same one.

    An object that is gone under both has only vanished. The earlier configuration may no longer
    work, as after a change of password, or it may be unknown.
    """
    try:
        found = await after.read()
    except ProviderError:
        if before and await is_unreadable(before):
            return None, True
        raise
    if before and (found is None or address_of(before.setup) != address_of(after.setup)):
        with contextlib.suppress(ResourceError):
            earlier = await before.read()
            return found, earlier is None or (found is not None and found.state == earlier.state)
    return found, found is not None


async def is_unreadable(object: Object) -> bool:
    try:
        await object.read()
    except ProviderError:
        return True
    return False
