"""What a file and a directory have in common: a name in a directory, a mode and an owner."""

# Paths here are IDs, so they stay text.
# ruff: noqa: PTH118, PTH120

import os
import stat
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from stoker.plugin import Context, Json, Normalize, Refused, Resource, Session, prop
from stoker_local.disk import LocalPath, Owner, explain, key_of, on_thread, parent_key, status_of
from stoker_local.modes import normalize_mode

Mode = Annotated[Any, Normalize(normalize_mode)]
MODE = "Its permissions, in octal. Write them in quotes, as in '0644'."


class Entry(Resource, touches_host=True, create_grace=0):
    """Its ID is its absolute path."""

    path: LocalPath = prop(
        "Where it is. A relative path starts from where the command that creates it runs. The "
        "parent must exist, or be a Local::Directory."
    )
    mode: Mode = prop(MODE, update_allowed=True)
    owner: Owner | None = prop(
        "The user who owns it, by name or uid; by default, whoever runs the engine.",
        default=None,
        update_allowed=True,
    )

    def holds(self) -> Iterable[str]:
        return (key_of(self.path),)

    def provides(self) -> Iterable[str]:
        return (key_of(self.path),)

    def needs(self) -> Iterable[str]:
        return (parent_key(self.path),)

    async def preflight(self, ctx: Session) -> None:
        if await on_thread(status_of, self.path):
            raise self._taken()

    async def handle_import(self, ctx: Context) -> None:
        if ctx.id != self.path:
            raise Refused(f"the ID to import must be the absolute path, {self.path}")
        await self.read(ctx)

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        live = await self.read(ctx)
        return {name: live[name] for name in ("path", "mode", "owner") if getattr(self, name)}

    def _draft(self, ctx: Context) -> str:
        """Where it is made before it gets its name. The token lets a later run find it."""
        return os.path.join(os.path.dirname(ctx.id or self.path), f".stoker-{ctx.token}")

    def _taken(self) -> Refused:
        return Refused(
            f"{self.path} already exists, and this resource did not make it; "
            "move it away, or take it over with --import"
        )

    def _refusal(self, error: OSError) -> Refused:
        """For an error that has left nothing behind."""
        if isinstance(error, FileExistsError):
            return self._taken()
        if isinstance(error, FileNotFoundError):
            parent = os.path.dirname(self.path)
            return Refused(f"the directory {parent} does not exist; add a Local::Directory for it")
        return Refused(f"cannot write {self.path}: {explain(OSError(*error.args))}")

    def _set_access(self, descriptor: int) -> None:
        if self.owner:
            os.fchown(descriptor, int(self.owner), -1)
        os.fchmod(descriptor, int(self.mode, 8))  # last, as a new owner clears the set-ID bits


def describe(path: str, status: os.stat_result) -> dict[str, Json]:
    mode = f"0{stat.S_IMODE(status.st_mode):03o}"
    return {"path": path, "mode": mode, "owner": str(status.st_uid)}
