"""What a file and a directory have in common: a name in a directory, a mode and an owner."""

# Paths here are IDs, so they stay text.
# ruff: noqa: PTH117, PTH118, PTH120

import os
import stat
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from stoker.plugin import (
    Action,
    Context,
    Json,
    Normalize,
    Peer,
    Proposal,
    Refused,
    Resource,
    Session,
    Verdict,
    is_known,
    prop,
)
from stoker_local.disk import (
    LocalPath,
    Owner,
    explain,
    key_of,
    on_thread,
    parent_key,
    resolved,
    status_of,
)
from stoker_local.modes import normalize_mode

Mode = Annotated[Any, Normalize(normalize_mode)]
TEMP = ".stoker-"
"""How the name of an entry begins while it is being prepared."""
MODE = "Its permissions, in octal. Write them in quotes, as in '0644'."


class Entry(Resource, touches_host=True, create_grace=0, schema_version=2):
    """The base class of files and directories. The ID is the path, with no symbolic link in it."""

    default_mode: ClassVar[str]
    """The widest permissions for an entry with no `mode`, in octal without the leading zero.

    Schema version 1 stored this mode whether or not the template gave it. Such a row is upgraded to
    this spelling, which no template's mode is normalized to, so that it plans no change in either
    case.
    """

    path: LocalPath = prop(
        "Where it is. A relative path starts from where the command that creates it runs. The "
        "parent must exist, or be a Local::Directory."
    )
    mode: Mode | None = prop(MODE, default=None, update_allowed=True)
    owner: Owner | None = prop(
        "The user who owns it, by name or uid; by default, whoever runs the engine.",
        default=None,
        update_allowed=True,
    )

    @classmethod
    def upgrade(
        cls, version: int, properties: dict[str, Json], data: dict[str, Json]
    ) -> tuple[dict[str, Json], dict[str, Json]]:
        if properties.get("mode") == f"0{cls.default_mode}":
            properties["mode"] = cls.default_mode
        return properties, data

    def revise_changes(
        self, old: Self, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> Iterable[str]:
        if old.mode == self.default_mode and self.mode in (None, f"0{self.default_mode}"):
            return changed - {"mode"}
        return changed

    def holds(self) -> Iterable[str]:
        return (key_of(self.path),)

    def provides(self) -> Iterable[str]:
        return (key_of(self.path),)

    def needs(self) -> Iterable[str]:
        return (parent_key(self.path),)

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if proposal.action is Action.CREATE:
            return await self._review_create(proposal)
        assert proposal.current
        own = proposal.current
        if proposal.action is Action.ADOPT:
            return Verdict(id=await on_thread(resolved, own.id) if os.path.isabs(own.id) else "")
        if proposal.action is Action.DELETE:
            return Verdict(dependants=await self._contents(proposal, own))
        if "path" not in proposal.changed:
            return await self._review_update(proposal, own)
        if not is_known(proposal.values["path"]):  # then it may be replaced, which allows for more
            return None
        if not await self._is_at(own.id):
            return None
        # Only the spelling is new. An update is still due, since the attribute `path` shows that.
        verdict = await self._review_update(proposal, own)
        return verdict._replace(changed=proposal.changed - {"path"} | {"mode"})

    async def _review_create(self, proposal: Proposal) -> Verdict:
        if not await on_thread(status_of, self.path):
            return Verdict()
        if not (name := await owner_of(proposal, self.path)):
            raise self._exists_error()
        return Verdict(conflicts=[name])

    async def _review_update(self, proposal: Proposal, own: Peer) -> Verdict:
        raise NotImplementedError

    async def _contents(self, proposal: Proposal, own: Peer) -> list[str]:
        """Name what must be gone before it can be deleted."""
        return []

    async def is_as_made(self, own: Peer) -> bool:
        """Return whether what is at its path is what a delete would remove."""
        raise NotImplementedError

    async def _is_at(self, path: str) -> bool:
        if path == self.path or not os.path.isabs(path):
            return path == self.path
        return await on_thread(resolved, path) == await self._id()

    async def _id(self) -> str:
        return await on_thread(resolved, self.path)

    async def handle_import(self, ctx: Context) -> None:
        if not await self._is_at(ctx.id):
            raise Refused(f"the ID to import must be the absolute path, {self.path}")
        await self.read(ctx)
        await self._record_mode(ctx, ctx.id)

    async def _record_mode(self, ctx: Context, path: str) -> None:
        """With no `mode`, keep the one that it got, since a later run may have another umask."""
        if not self.mode and (status := await on_thread(status_of, path)):
            await ctx.save(mode=describe(path, status)["mode"])

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        return await self._observed(ctx, await self.read(ctx))

    async def _observed(self, ctx: Context, live: Mapping[str, Json]) -> dict[str, Json]:
        path = self.path if await self._is_at(ctx.id) else ctx.id
        given = {"path": path, "mode": self.mode, "owner": self.owner}
        return {name: each for name, each in given.items() if each} | self._access_drift(ctx, live)

    def _access_drift(self, ctx: Context, live: Mapping[str, Json]) -> dict[str, Json]:
        """The mode and the owner as they were found, where they are not as they should be."""
        bits, wanted = int(live["mode"], 8), self.mode or self._recorded_mode(ctx, live)
        is_too_wide = not self.mode and bits & 0o777 & ~self._max_mode(ctx)
        drift = {} if bits == int(wanted, 8) and not is_too_wide else {"mode": live["mode"]}
        return drift | ({"owner": live["owner"]} if self.owner not in (None, live["owner"]) else {})

    def _recorded_mode(self, ctx: Context, live: Mapping[str, Json]) -> str:
        """The mode that it got. Before an import there is no note, and the one found stands."""
        return str(ctx.data.get("mode", live["mode"]))

    def _max_mode(self, ctx: Context) -> int:
        """Return the widest permissions that the entry may have when it has no `mode`."""
        return int(self.default_mode, 8)

    def _had_mode(self) -> bool:
        """Whether its template is known to have given a mode."""
        return self.mode not in (None, self.default_mode)

    def _temp_path(self, ctx: Context) -> str:
        """Return the path at which the entry is prepared. The token lets a later run find it."""
        return os.path.join(os.path.dirname(ctx.id or self.path), TEMP + ctx.token)

    def _exists_error(self) -> Refused:
        return Refused(
            f"{self.path} already exists, and this resource did not make it; "
            "move it away, or take it over with --import"
        )

    def _refusal(self, error: OSError) -> Refused:
        """For an error that has left nothing behind."""
        if isinstance(error, FileExistsError):
            return self._exists_error()
        if isinstance(error, FileNotFoundError):
            parent = os.path.dirname(self.path)
            return Refused(f"the directory {parent} does not exist; add a Local::Directory for it")
        return Refused(f"cannot write {self.path}: {explain(OSError(*error.args))}")

    def _set_access(self, descriptor: int, otherwise: int | None = None) -> None:
        """Give it its owner, and its `mode` or else the other bits, if there are any."""
        if self.owner:
            os.fchown(descriptor, int(self.owner), -1)
        if (bits := int(self.mode, 8) if self.mode else otherwise) is not None:
            os.fchmod(descriptor, bits)  # last, as a new owner clears the set-ID bits


async def owner_of(proposal: Proposal, path: str) -> str | None:
    """Name the resource of the stack whose delete would free a path, if there is one."""
    for name in (await on_thread(resolved, path), path, key_of(path)):
        for peer in proposal.managed(name):
            if not isinstance(peer.resource, Entry) or await peer.resource.is_as_made(peer):
                return name
    return None


def describe(path: str, status: os.stat_result) -> dict[str, Json]:
    mode = f"0{stat.S_IMODE(status.st_mode):03o}"
    return {"path": path, "mode": mode, "owner": str(status.st_uid)}
