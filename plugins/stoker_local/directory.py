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
from stoker_local.marks import Fingerprint, set_mark


class Directory(Entry):
    """A directory. What the same template puts in it waits for it.

    It makes no missing parent, and refuses to take over a directory that it did not make. A delete
    fails while the directory holds anything. If another directory has taken its place, a delete
    leaves that one with a warning, and an update fails.
    """

    usual_mode = "755"

    mode: Mode | None = prop(
        f"{MODE} By default 0755, less what the umask takes away.",
        default=None,
        update_allowed=True,
    )

    attributes = {"path": Attribute("Its absolute path.")}

    def predict(self) -> Mapping[str, Json]:
        return {"path": self.path}

    async def handle_create(self, ctx: Context) -> str:
        draft = self._draft(ctx)
        # A rename would replace an empty directory, so two must not both find the name free.
        async with ctx.lock(key_of(self.path)):
            fingerprint = await on_thread(self._prepare, draft, ctx.token, self._widest(ctx))
            await ctx.save(**fingerprint._asdict())
            await self._note_mode(ctx, draft)
            await on_thread(self._publish, draft)
        return self.path

    async def find_created(self, ctx: Context) -> str | None:
        made = await on_thread(self._recognize, self._draft(ctx), _fingerprint(ctx))
        return self.path if made else None

    async def handle_import(self, ctx: Context) -> None:
        await super().handle_import(ctx)
        await ctx.save(**(await on_thread(Fingerprint.of, ctx.id))._asdict())

    async def handle_update(self, ctx: Context, old: Self) -> None:
        if not await on_thread(_is_own, ctx.id, _fingerprint(ctx)):
            raise Refused(
                f"{ctx.id} is not the directory that this resource made; to take it over, "
                f"run `stoker forget` on {ctx.path}, and then apply with --import"
            )
        bits = None
        if old._had_mode() and not self.mode:
            bits = await on_thread(_less_umask, self._draft(ctx), self._widest(ctx))
        await on_thread(self._adjust, ctx.id, bool(old.owner and not self.owner), bits)
        await self._note_mode(ctx, ctx.id)

    async def handle_delete(self, ctx: Context) -> None:
        if path := ctx.id or await self.find_created(ctx):
            await on_thread(_discard, self._draft(ctx))
            if await on_thread(_is_own, path, _fingerprint(ctx)):
                await on_thread(_delete, path)
            else:
                ctx.warn(f"left {path}, which is not the directory that this resource made")

    async def read(self, ctx: Context) -> Json:
        return describe(ctx.id, await on_thread(_status, ctx.id))

    def _prepare(self, draft: str, token: str, widest: int) -> Fingerprint:
        try:
            _discard(draft)
            os.mkdir(draft, 0o700 if self.mode else widest)
            set_mark(draft, token)
            self._adjust(draft)
            return Fingerprint.of(draft)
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

    def _recognize(self, draft: str, fingerprint: Fingerprint) -> bool:
        found = status_of(self.path)
        _discard(draft)
        is_directory = found is not None and stat.S_ISDIR(found.st_mode)
        made = is_directory and fingerprint.inode is not None and fingerprint.is_at(self.path)
        if made:
            sync_parent(self.path)
        return made

    def _adjust(self, path: str, take_back: bool = False, bits: int | None = None) -> None:
        _status(path)
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if take_back:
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


def _fingerprint(ctx: Context) -> Fingerprint:
    return Fingerprint(ctx.data.get("inode"), ctx.data.get("mark"))


def _is_own(path: str, fingerprint: Fingerprint) -> bool:
    """Raises `NotFound` if no directory is there."""
    _status(path)
    return fingerprint.is_at(path)


def _less_umask(draft: str, bits: int) -> int:
    """Try the umask on a new directory. `os.umask` would change it for every thread."""
    _discard(draft)
    os.mkdir(draft, bits)
    try:
        return stat.S_IMODE(os.lstat(draft).st_mode)
    finally:
        _discard(draft)


def _discard(draft: str) -> None:
    if os.path.lexists(draft):
        os.rmdir(draft)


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
