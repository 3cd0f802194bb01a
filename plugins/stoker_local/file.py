"""Local::File."""

# Paths here are IDs, so they stay text.
# ruff: noqa: PTH105, PTH108, PTH123

import hashlib
import os
import re
import stat
import time
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple, Self

from stoker.plugin import (
    Attribute,
    Context,
    Invalid,
    Json,
    NotFound,
    NotYetKnown,
    Peer,
    Proposal,
    Refused,
    Verdict,
    is_known,
    prop,
)
from stoker_local.disk import on_thread, status_of, sync_parent
from stoker_local.entry import MODE, Entry, Mode, describe
from stoker_local.marks import mark_of, set_mark

_SECOND = 10**9
_SECRET_MODE = 0o600


class _FileState(NamedTuple):
    """What was found at a file's path."""

    status: os.stat_result
    digest: str | None
    """None for what is not a regular file, or cannot be read."""
    mark: str | None

    @property
    def summary(self) -> str:
        """What drift shows in place of the content, which may be someone's secret."""
        if not stat.S_ISREG(self.status.st_mode):
            return "not a regular file"
        return f"{self.status.st_size} {'other' if self.digest else 'unreadable'} bytes"

    def describe(self, ctx: Context) -> dict[str, Json]:
        more = {"summary": self.summary, "marked": self.mark == ctx.token}
        return describe(ctx.id, self.status) | more

    def has_other_owner(self, ctx: Context | Peer) -> bool:
        """Whether another resource wrote it, even if with the same content."""
        return self.mark not in (None, ctx.token, ctx.data.get("mark"))

    def was_written_by(self, ctx: Context | Peer, *contents: str) -> bool:
        written = (*ctx.data.get("written", ()), *map(_digest, contents))
        return self.digest in written and not self.has_other_owner(ctx)

    def was_shown_as(self, ctx: Context | Peer, content: str) -> bool:
        """Whether a refresh or an import has put its summary in the place of the stored content."""
        return content == f"({self.summary})" and not self.has_other_owner(ctx)

    def refusal(self, ctx: Context | Peer) -> Refused:
        if self.has_other_owner(ctx):
            return Refused(f"another resource has written {ctx.id}; move it away, or change `path`")
        return Refused(
            f"{ctx.id} is not as this resource wrote it ({self.summary}); "
            "move it away, or apply with --refresh to write over it"
        )


class File(Entry):
    """A text file, which appears and changes atomically.

    It leaves alone any content that it did not write. A create refuses a path that is taken. After
    someone else's edit, a delete leaves the file with a warning, and an update is refused unless it
    is made with `--refresh`. That writes over the edit, which counts as destruction, as does the
    import of a file with other content. A symbolic link there is never followed.
    """

    # Its data: `written`, the digests of what an update found of its own and, last, of what it
    # wrote; `mark`, which an imported file bore; and `mode`, which it got if it was given none.

    default_mode = "644"

    content: str = prop("Its text, written as UTF-8.", default="", update_allowed=True)
    mode: Mode | None = prop(
        f"{MODE} By default 0644, or 0600 if the content is secret, less what the umask takes "
        "away. New content never widens a file that has no `mode`.",
        default=None,
        update_allowed=True,
    )

    attributes = {
        "path": Attribute("Its absolute path."),
        "sha256": Attribute(
            "The hash of its content, which is secret if that is. In a process's `env`, it forces "
            "a restart."
        ),
    }

    def validate(self) -> None:
        try:
            self.content.encode()
        except UnicodeEncodeError:
            raise Invalid("must be text that UTF-8 can hold", "content") from None

    def predict(self) -> Mapping[str, Json]:
        known = {"path": self.path}
        with suppress(NotYetKnown):  # those who read only the path still get an exact plan
            known["sha256"] = _digest(self.content)
        return known

    def revise_changes(
        self, old: Self, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> Iterable[str]:
        changed = frozenset(super().revise_changes(old, changed, newly_secret))
        if "content" not in newly_secret or self.mode:
            return changed
        # Version 1 took no digest for a secret, so such a row seems newly secret with no change.
        if old.mode == self.default_mode and re.search("[0-9a-f]{64}", old.content):
            return changed
        return changed | {"content"}

    async def is_as_made(self, own: Peer) -> bool:
        found = await on_thread(_inspect, own.id)
        return found is not None and found.was_written_by(own, self.content)

    async def _review_update(self, proposal: Proposal, own: Peer) -> Verdict:
        assert isinstance(own.resource, File)
        before, wanted = own.resource.content, proposal.values["content"]
        contents = [before, wanted] if is_known(wanted) else [before]
        found = await on_thread(_inspect, own.id) if proposal.changed else None
        if found and not own.attributes:  # an import, which takes it with the mark that it bears
            own = own._replace(data={"mark": found.mark})
        if not found or found.was_written_by(own, *contents):
            return Verdict()
        if found.was_shown_as(own, before):
            return Verdict(erases="the content that it has now", certain=is_known(wanted))
        last = (own.data.get("written") or [_digest(before)])[-1]
        live = describe(own.id, found.status)
        access = [proposal.values[name] in (None, live[name]) for name in ("mode", "owner")]
        if "content" in proposal.secret and not proposal.values["mode"]:
            access.append(not stat.S_IMODE(found.status.st_mode) & ~_SECRET_MODE)
        if not (is_known(wanted) and last == _digest(wanted) and all(access)):
            raise found.refusal(own)
        return Verdict()

    async def handle_create(self, ctx: Context) -> str:
        # A note costs a commit, so a marked file with the widest mode goes without one.
        if not await on_thread(self._create, self._temp_path(ctx), ctx.token, self._max_mode(ctx)):
            await self._record_mode(ctx, self.path)
        return await self._id()

    async def find_created(self, ctx: Context) -> str | None:
        if not await on_thread(self._was_created, self._temp_path(ctx), _mtime_tag(ctx.token)):
            return None
        await self._record_mode(ctx, self.path)
        return await self._id()

    async def handle_import(self, ctx: Context) -> None:
        await super().handle_import(ctx)
        await ctx.save(mark=await on_thread(mark_of, ctx.id))

    async def handle_update(self, ctx: Context, old: Self) -> None:
        found, kept, own = await on_thread(_inspect, ctx.id), None, []
        if found and found.was_written_by(ctx, old.content, self.content):
            own = [found.digest]
        elif found and not found.was_shown_as(ctx, old.content):
            await self._refuse_overwrite(ctx, old, found)
            return
        if found and stat.S_ISREG(found.status.st_mode) and not old._had_mode():
            kept = found.status.st_mode & self._max_mode(ctx)
        await ctx.save(written=[*own, _digest(self.content)])  # a crash may leave either
        await on_thread(
            self._rewrite, self._temp_path(ctx), ctx.id, ctx.token, self._max_mode(ctx), kept
        )
        await self._record_mode(ctx, ctx.id)

    async def _refuse_overwrite(self, ctx: Context, old: Self, found: _FileState) -> None:
        """Refuse to update content that someone else wrote, unless the file needs no change.

        It needs none when only the metadata changes, or when a refused update is rolled back.
        """
        written = ctx.data.get("written") or [_digest(old.content)]
        await ctx.save(written=written)
        live = found.describe(ctx)
        if written[-1] != _digest(self.content) or self._access_drift(ctx, live):
            raise found.refusal(ctx)

    async def handle_delete(self, ctx: Context) -> None:
        found = await on_thread(_inspect, ctx.id)
        is_own = found is not None and found.was_written_by(ctx, self.content)
        await on_thread(_delete, self._temp_path(ctx), ctx.id if is_own else "")
        if found and not is_own:
            ctx.warn(f"left {ctx.id}, which is not as this resource wrote it")

    async def read(self, ctx: Context) -> Json:
        if (found := await on_thread(_inspect, ctx.id)) is None:
            raise NotFound(f"the file {ctx.id} is gone")
        # The hash of what someone else wrote would confirm a guess at it.
        digest = None
        with suppress(NotYetKnown):  # in the plan of an import, the content may differ
            digest = found.digest if found.digest == _digest(self.content) else None
        return found.describe(ctx) | {"sha256": digest}

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        live = await self.read(ctx)
        content = self.content if live["sha256"] else f"({live['summary']})"
        return await self._observed(ctx, live) | {"content": content}

    def _max_mode(self, ctx: Context) -> int:
        return _SECRET_MODE if "content" in ctx.secret else super()._max_mode(ctx)

    def _recorded_mode(self, ctx: Context, live: Mapping[str, Json]) -> str:
        if "mode" not in ctx.data and live["marked"]:
            return f"{self._max_mode(ctx):o}"
        return super()._recorded_mode(ctx, live)

    def _create(self, temp_path: str, token: str, max_mode: int) -> bool:
        """Returns whether the file bears its mark and has the widest mode."""
        try:
            self._write(temp_path, token, max_mode, mtime_tag=_mtime_tag(token))
            os.link(temp_path, self.path)  # unlike a rename, it fails where the name is taken
        except OSError as error:
            raise self._refusal(error) from error
        finally:
            _discard(temp_path)
        sync_parent(self.path)
        return mark_of(self.path) == token and stat.S_IMODE(os.lstat(self.path).st_mode) == max_mode

    def _rewrite(
        self, temp_path: str, path: str, token: str, max_mode: int, kept: int | None
    ) -> None:
        try:
            self._write(temp_path, token, max_mode, kept=kept)
            os.replace(temp_path, path)
        except OSError as error:
            _discard(temp_path)
            raise self._refusal(error) from error
        sync_parent(path)

    def _write(
        self,
        temp_path: str,
        token: str,
        max_mode: int,
        kept: int | None = None,
        mtime_tag: int | None = None,
    ) -> None:
        """With no `mode`, the file has the `kept` bits, or else the `max_mode` less the umask."""
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        bits = max_mode if not self.mode and kept is None else 0o600
        try:
            descriptor = os.open(temp_path, flags, bits)
        except FileExistsError:  # left by a run that was killed
            os.unlink(temp_path)
            descriptor = os.open(temp_path, flags, bits)
        with open(descriptor, "wb") as file:
            set_mark(temp_path, token)
            file.write(self.content.encode())
            file.flush()
            if mtime_tag is not None:
                now = time.time_ns()
                os.utime(descriptor, ns=(now, now - (now - mtime_tag) % _SECOND))
            self._set_access(descriptor, kept)
            os.fsync(descriptor)

    def _was_created(self, temp_path: str, mtime_tag: int) -> bool:
        had_temp_file, found = _discard(temp_path), status_of(self.path)
        made = (
            found is not None
            and stat.S_ISREG(found.st_mode)
            and found.st_mtime_ns % _SECOND == mtime_tag
            and found.st_size == len(self.content.encode())
        )
        if made or had_temp_file:
            sync_parent(self.path)
        return made


def _digest(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()


def _mtime_tag(token: str) -> int:
    """Return the fraction of a second that a create puts in its file's mtime, to identify it.

    The tag is in place as soon as the file has its name, and needs no separate write.
    """
    return (1 + zlib.crc32(token.encode()) % 999_999) * 1000


def _discard(path: str) -> bool:
    """Remove a name, and say whether it was there."""
    if not os.path.lexists(path):
        return False
    os.unlink(path)
    return True


def _delete(*paths: str) -> None:
    """Remove those that are there, from one directory."""
    if removed := [path for path in paths if _discard(path)]:
        sync_parent(removed[0])


def _inspect(path: str) -> _FileState | None:
    """None if nothing is there, or a directory is."""
    status, digest = status_of(path), None
    if status is None or stat.S_ISDIR(status.st_mode):
        return None
    if stat.S_ISREG(status.st_mode):
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with suppress(PermissionError), open(os.open(path, flags), "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    return _FileState(status, digest, mark_of(path))
