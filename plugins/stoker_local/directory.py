"""Local::Directory."""

# Paths here are IDs, so they stay text.
# ruff: noqa: PTH102, PTH104, PTH106, PTH208

import errno
import os
import stat
from collections.abc import Mapping
from typing import Self

from stoker.plugin import Attribute, Context, Json, NotFound, Refused, prop
from stoker_local.disk import key_of, on_thread, status_of, sync_parent
from stoker_local.entry import MODE, Entry, Mode, describe


class Directory(Entry):
    """A directory. What the same template puts in it waits for it.

    It makes no missing parent, and refuses to take over a directory that it did not make. A delete
    fails while the directory holds anything.
    """

    mode: Mode = prop(MODE, default="0755", update_allowed=True)

    attributes = {"path": Attribute("Its absolute path.")}

    def predict(self) -> Mapping[str, Json]:
        return {"path": self.path}

    async def handle_create(self, ctx: Context) -> str:
        draft = self._draft(ctx)
        # A rename would replace an empty directory, so two must not both find the name free.
        async with ctx.lock(key_of(self.path)):
            await ctx.save(inode=await on_thread(self._prepare, draft))
            await on_thread(self._publish, draft)
        return self.path

    async def find_created(self, ctx: Context) -> str | None:
        made = await on_thread(self._recognize, self._draft(ctx), ctx.data.get("inode"))
        return self.path if made else None

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await on_thread(self._adjust, ctx.id, bool(old.owner and not self.owner))

    async def handle_delete(self, ctx: Context) -> None:
        if path := ctx.id or await self.find_created(ctx):
            await on_thread(_delete, path)

    async def read(self, ctx: Context) -> Json:
        return describe(ctx.id, await on_thread(_status, ctx.id))

    def _prepare(self, draft: str) -> int:
        try:
            _discard(draft)
            os.mkdir(draft, 0o700)
            self._adjust(draft)
            return os.lstat(draft).st_ino
        except OSError as error:
            _discard(draft)
            raise self._refusal(error) from error

    def _publish(self, draft: str) -> None:
        try:
            if status_of(self.path):
                raise FileExistsError
            os.rename(draft, self.path)
        except OSError as error:
            _discard(draft)
            raise self._refusal(error) from error
        sync_parent(self.path)

    def _recognize(self, draft: str, inode: int | None) -> bool:
        found = status_of(self.path)
        _discard(draft)
        made = found is not None and stat.S_ISDIR(found.st_mode) and found.st_ino == inode
        if made:
            sync_parent(self.path)
        return made

    def _adjust(self, path: str, take_back: bool = False) -> None:
        _status(path)
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if take_back:
                os.fchown(descriptor, os.geteuid(), -1)
            self._set_access(descriptor)
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _status(path: str) -> os.stat_result:
    found = status_of(path)
    if found is None or not stat.S_ISDIR(found.st_mode):
        raise NotFound(f"the directory {path} is gone")
    return found


def _discard(draft: str) -> None:
    if os.path.lexists(draft):
        os.rmdir(draft)


def _delete(path: str) -> None:
    _status(path)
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
