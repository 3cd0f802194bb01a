"""What a file and a directory have in common: a name in a directory, a mode and an owner."""

# Paths here are IDs, so they stay text.
# ruff: noqa: PTH118, PTH120

import os
import stat
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from stoker.plugin import Context, Json, Normalize, Refused, Resource, Session, prop
from stoker_local.disk import LocalPath, Owner, explain, key_of, on_thread, parent_key, status_of
from stoker_local.modes import normalize_mode

Mode = Annotated[Any, Normalize(normalize_mode)]
MODE = "Its permissions, in octal. Write them in quotes, as in '0644'."


class Entry(Resource, touches_host=True, create_grace=0, schema_version=2):
    """The base class of files and directories. The ID is the absolute path."""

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

    async def preflight(self, ctx: Session) -> None:
        if await on_thread(status_of, self.path):
            raise self._exists_error()

    async def handle_import(self, ctx: Context) -> None:
        if ctx.id != self.path:
            raise Refused(f"the ID to import must be the absolute path, {self.path}")
        await self.read(ctx)
        await self._record_mode(ctx, ctx.id)

    async def _record_mode(self, ctx: Context, path: str) -> None:
        """With no `mode`, keep the one that it got, since a later run may have another umask."""
        if not self.mode and (status := await on_thread(status_of, path)):
            await ctx.save(mode=describe(path, status)["mode"])

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        return self._observed(ctx, await self.read(ctx))

    def _observed(self, ctx: Context, live: Mapping[str, Json]) -> dict[str, Json]:
        given = {"path": live["path"], "mode": self.mode, "owner": self.owner}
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
        return os.path.join(os.path.dirname(ctx.id or self.path), f".stoker-{ctx.token}")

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


def describe(path: str, status: os.stat_result) -> dict[str, Json]:
    mode = f"0{stat.S_IMODE(status.st_mode):03o}"
    return {"path": path, "mode": mode, "owner": str(status.st_uid)}
