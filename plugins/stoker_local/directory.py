"""Local::Directory."""

# Paths here are IDs, so they stay text.
# ruff: noqa: PTH102, PTH104, PTH106, PTH118, PTH208

import errno
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from shlex import quote
from typing import Self

from stoker.plugin import Attribute, Context, Json, NotFound, Peer, Proposal, Refused, Verdict, prop
from stoker_local.disk import key_of, on_thread, status_of, sync_parent
from stoker_local.entry import MODE, TEMP, Entry, Mode, describe, owner_of
from stoker_local.marks import Fingerprint, set_mark


class Directory(Entry):
    """A directory. What the same template puts in it waits for it.

    It makes no missing parent, and refuses to take over a directory that it did not make. A delete
    is refused while the directory holds anything else. If another directory has taken its place, a
    delete leaves that one with a warning, and an update is refused.
    """

    default_mode = "755"

    mode: Mode | None = prop(
        f"{MODE} By default 0755, less what the umask takes away.",
        default=None,
        update_allowed=True,
    )

    attributes = {"path": Attribute("Its absolute path.")}

    def predict(self) -> Mapping[str, Json]:
        return {"path": self.path}

    async def is_as_made(self, own: Peer) -> bool:
        with suppress(NotFound):
            return await on_thread(_is_own, own.id, _fingerprint(own))
        return False

    async def _review_update(self, proposal: Proposal, own: Peer) -> Verdict:
        if proposal.changed and not await on_thread(_is_own, own.id, _fingerprint(own)):
            raise _not_own(own.id, "PATH")
        return Verdict()

    async def _contents(self, proposal: Proposal, own: Peer) -> list[str]:
        names = await on_thread(os.listdir, own.id) if await self.is_as_made(own) else ()
        paths = [
            os.path.join(self.path, name) for name in sorted(names) if not name.startswith(TEMP)
        ]
        return [await owner_of(proposal, path) or path for path in paths]

    async def handle_create(self, ctx: Context) -> str:
        temp_path = self._temp_path(ctx)
        # A rename would replace an empty directory, so two must not both find the name free.
        async with ctx.lock(key_of(self.path)):
            fingerprint = await on_thread(self._prepare, temp_path, ctx.token, self._max_mode(ctx))
            await ctx.save(**fingerprint._asdict())
            await self._record_mode(ctx, temp_path)
            await on_thread(self._publish, temp_path)
        return await self._id()

    async def find_created(self, ctx: Context) -> str | None:
        made = await on_thread(self._was_created, self._temp_path(ctx), _fingerprint(ctx))
        return await self._id() if made else None

    async def handle_import(self, ctx: Context) -> None:
        await super().handle_import(ctx)
        await ctx.save(**(await on_thread(Fingerprint.of, ctx.id))._asdict())

    async def handle_update(self, ctx: Context, old: Self) -> None:
        if not await on_thread(_is_own, ctx.id, _fingerprint(ctx)):
            raise _not_own(ctx.id, ctx.path)
        bits = None
        if old._had_mode() and not self.mode:
            bits = await on_thread(_less_umask, self._temp_path(ctx), self._max_mode(ctx))
        await on_thread(self._adjust, ctx.id, bool(old.owner and not self.owner), bits)
        await self._record_mode(ctx, ctx.id)

    async def handle_delete(self, ctx: Context) -> None:
        if path := ctx.id or await self.find_created(ctx):
            await on_thread(_discard, self._temp_path(ctx))
            if await on_thread(_is_own, path, _fingerprint(ctx)):
                await on_thread(_delete, path)
            else:
                ctx.warn(f"left {path}, which is not the directory that this resource made")

    async def read(self, ctx: Context) -> Json:
        return describe(ctx.id, await on_thread(_status, ctx.id))

    def _prepare(self, temp_path: str, token: str, max_mode: int) -> Fingerprint:
        try:
            _discard(temp_path)
            os.mkdir(temp_path, 0o700 if self.mode else max_mode)
            set_mark(temp_path, token)
            self._adjust(temp_path)
            return Fingerprint.of(temp_path)
        except OSError as error:
            _discard(temp_path)
            raise self._refusal(error) from error

    def _publish(self, temp_path: str) -> None:
        try:
            if status_of(self.path):
                raise FileExistsError
            os.rename(temp_path, self.path)
        except OSError as error:
            _discard(temp_path)
            raise self._refusal(error) from error
        sync_parent(self.path)

    def _was_created(self, temp_path: str, fingerprint: Fingerprint) -> bool:
        found = status_of(self.path)
        _discard(temp_path)
        is_directory = found is not None and stat.S_ISDIR(found.st_mode)
        made = is_directory and fingerprint.inode is not None and fingerprint.is_at(self.path)
        if made:
            sync_parent(self.path)
        return made

    def _adjust(self, path: str, reset_owner: bool = False, bits: int | None = None) -> None:
        _status(path)
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if reset_owner:
                os.fchown(descriptor, os.geteuid(), -1)
            self._set_access(descriptor, bits)
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _status(path: str) -> os.stat_result:
    found = status_of(path)
    if found is None or not stat.S_ISDIR(found.st_mode):
        raise NotFound(f"the directory {path} is gone")
    return found


def _not_own(path: str, resource: str) -> Refused:
    imported = quote(f"{resource}={path}")
    return Refused(
        f"{path} is not the directory that this resource made; to take it over, run "
        f"`stoker forget STACK {quote(resource)}`, and apply with `--import {imported}`"
    )


def _fingerprint(ctx: Context | Peer) -> Fingerprint:
    return Fingerprint(ctx.data.get("inode"), ctx.data.get("mark"))


def _is_own(path: str, fingerprint: Fingerprint) -> bool:
    """Raises `NotFound` if no directory is there."""
    _status(path)
    return fingerprint.is_at(path)


def _less_umask(temp_path: str, bits: int) -> int:
    """Try the umask on a new directory. `os.umask` would change it for every thread."""
    _discard(temp_path)
    os.mkdir(temp_path, bits)
    try:
        return stat.S_IMODE(os.lstat(temp_path).st_mode)
    finally:
        _discard(temp_path)


def _discard(temp_path: str) -> None:
    if os.path.lexists(temp_path):
        os.rmdir(temp_path)


def _delete(path: str) -> None:
    try:
        os.rmdir(path)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        names = sorted(os.listdir(path))
        shown = ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")
        raise Refused(
            f"the directory {path} is not empty: it holds {shown}; move that away and try again"
        ) from None
    sync_parent(path)
