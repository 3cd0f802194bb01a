"""Local::File."""

# Paths here are IDs, so they stay text.
# ruff: noqa: PTH105, PTH108, PTH123

import hashlib
import os
import stat
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from stoker.plugin import Attribute, Context, Invalid, Json, NotFound, NotYetKnown, prop
from stoker_local.disk import on_thread, status_of, sync_parent
from stoker_local.entry import MODE, Entry, Mode, describe

_SECOND = 10**9


class File(Entry):
    """A text file, which appears and changes atomically.

    It refuses to take over a file that it did not make. Once it is made, the path is the stack's:
    an edit is drift, and a delete removes the edited file. A symbolic link there is never followed.
    """

    content: str = prop("Its text, written as UTF-8.", default="", update_allowed=True)
    mode: Mode = prop(MODE, default="0644", update_allowed=True)

    attributes = {
        "path": Attribute("Its absolute path."),
        "sha256": Attribute("The hash of its content. In a process's `env`, it forces a restart."),
    }

    def validate(self) -> None:
        try:
            self.content.encode()
        except UnicodeEncodeError:
            raise Invalid("must be text that UTF-8 can hold", "content") from None

    def predict(self) -> Mapping[str, Json]:
        known = {"path": self.path}
        with suppress(NotYetKnown):  # those who read only the path still get an exact plan
            known["sha256"] = hashlib.sha256(self.content.encode()).hexdigest()
        return known

    async def handle_create(self, ctx: Context) -> str:
        await on_thread(self._create, self._draft(ctx), _stamp(ctx.token))
        return self.path

    async def find_created(self, ctx: Context) -> str | None:
        made = await on_thread(self._recognize, self._draft(ctx), _stamp(ctx.token))
        return self.path if made else None

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await on_thread(self._rewrite, self._draft(ctx), ctx.id)

    async def handle_delete(self, ctx: Context) -> None:
        await on_thread(_delete, self._draft(ctx), ctx.id)

    async def read(self, ctx: Context) -> Json:
        return await on_thread(_read, ctx.id)

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        live = await self.read(ctx)
        seen = {name: live[name] for name in ("path", "mode", "owner") if getattr(self, name)}
        # What someone else wrote there may be a secret, so drift gives only its size.
        if live["sha256"] == self.predict()["sha256"]:
            return seen | {"content": self.content}
        return seen | {"content": f"({live['summary']})"}

    def _create(self, draft: str, stamp: int) -> None:
        try:
            self._write(draft, stamp)
            os.link(draft, self.path)  # unlike a rename, it fails where the name is taken
        except OSError as error:
            raise self._refusal(error) from error
        finally:
            _discard(draft)
        sync_parent(self.path)

    def _rewrite(self, draft: str, path: str) -> None:
        try:
            self._write(draft, None)
            os.replace(draft, path)
        except OSError as error:
            _discard(draft)
            raise self._refusal(error) from error
        sync_parent(path)

    def _write(self, draft: str, stamp: int | None) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            descriptor = os.open(draft, flags, 0o600)
        except FileExistsError:  # left by a run that was killed
            os.unlink(draft)
            descriptor = os.open(draft, flags, 0o600)
        with open(descriptor, "wb") as file:
            file.write(self.content.encode())
            file.flush()
            if stamp is not None:
                now = time.time_ns()
                os.utime(descriptor, ns=(now, now - (now - stamp) % _SECOND))
            self._set_access(descriptor)
            os.fsync(descriptor)

    def _recognize(self, draft: str, stamp: int) -> bool:
        drafted, found = _discard(draft), status_of(self.path)
        made = (
            found is not None
            and stat.S_ISREG(found.st_mode)
            and found.st_mtime_ns % _SECOND == stamp
            and found.st_size == len(self.content.encode())
        )
        if made or drafted:
            sync_parent(self.path)
        return made


def _stamp(token: str) -> int:
    """The fraction of a second, in the time of a new file, that shows which create made it.

    It is there from the instant that the file has its name, and costs no write of its own.
    """
    return (1 + zlib.crc32(token.encode()) % 999_999) * 1000


def _discard(path: str) -> bool:
    """Remove a name, and say whether it was there."""
    if not os.path.lexists(path):
        return False
    os.unlink(path)
    return True


def _delete(draft: str, path: str) -> None:
    drafted, found = _discard(draft), status_of(path)
    present = found is not None and not stat.S_ISDIR(found.st_mode)
    if present:
        os.unlink(path)
    if present or drafted:
        sync_parent(path)


def _read(path: str) -> dict[str, Json]:
    found = status_of(path)
    if found is None or stat.S_ISDIR(found.st_mode):
        raise NotFound(f"the file {path} is gone")
    if not stat.S_ISREG(found.st_mode):
        return describe(path, found) | {"sha256": None, "summary": "not a regular file"}
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return describe(path, found) | {"sha256": digest, "summary": f"{found.st_size} other bytes"}
