"""Local::Process."""

# Paths here are IDs, so they stay text.
# ruff: noqa: PTH110, PTH112, PTH118

import os
import re
import signal
import socket
import time
from collections.abc import Iterable, Mapping
from typing import Annotated, Self
from urllib.parse import urlsplit

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Invalid,
    Json,
    Length,
    Normalize,
    NotFound,
    Proposal,
    Range,
    Refused,
    Resource,
    ResourceError,
    Session,
    Verdict,
    prop,
)
from stoker_local.disk import LocalPath, key_of, on_thread, parent_key, refuse_null
from stoker_local.jobs import (
    TOKEN_VARIABLE,
    Job,
    port_answers,
    send_command,
    spawn_launcher,
    start_time_of,
    token_of,
)
from stoker_local.logs import Log
from stoker_local.marks import Fingerprint

Argument = Annotated[str, Normalize(refuse_null)]
Seconds = Annotated[float, Range(min=0)]

# Not the whole environment, which may hold the engine's credentials.
_INHERITED = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")
# Programs find credentials by these, as in ~/.pgpass.
_OF_THE_USER = ("HOME", "USER", "LOGNAME")
_SETTLE_SECONDS = 0.5


class Process(Resource, touches_host=True, create_grace=0, replace_failed_update=True):
    """A long-running program, which outlives the command that starts it.

    It is complete when it listens on its `port` and its `url` answers; with neither, when it has
    run for half a second. It must stay in the foreground. Nothing restarts it: one that has died
    is drift. A delete stops its whole process group. To import one, give its pid.
    """

    argv: Annotated[list[Argument], Length(min=1)] = prop(
        "The program and its arguments. No shell reads them. None may hold a null character."
    )
    cwd: LocalPath = prop(
        "Its working directory; by default, that of the command that creates it.", default="."
    )
    env: dict[str, Argument] = prop(
        f"Its environment, besides the engine's {', '.join(_INHERITED + _OF_THE_USER)}. A tenant "
        "that may not use the host's credentials does not get the last three, and has no home. "
        "No value may hold a null character.",
        default={},
    )
    log: LocalPath | None = prop(
        "The file that its output is added to; by default, a temporary one. It is deleted with "
        "the process, unless it was there before, or another file has taken its place.",
        default=None,
    )
    port: Annotated[int, Range(1, 65535)] | None = prop(
        "A TCP port that it will listen on, which must be free.", default=None
    )
    url: str | None = prop(
        "An HTTP URL that will answer with a status below 400. One on this machine's loopback "
        "address implies its port.",
        default=None,
    )
    start_timeout: Seconds = prop(
        "Seconds that it may take to answer.", default=60, update_allowed=True
    )
    stop_timeout: Seconds = prop(
        "Seconds between SIGTERM and SIGKILL.", default=10, update_allowed=True
    )

    attributes = {
        "pid": Attribute("Its process ID, which is also its group's."),
        "log": Attribute("The absolute path of its log."),
        "port": Attribute("Its `port`."),
        "url": Attribute("Its `url`."),
    }

    def validate(self) -> None:
        try:
            self._ports()
        except ValueError:
            raise Invalid("must be an http or https URL", "url") from None
        if not all(re.fullmatch(r"[^=\x00]+", name) for name in self.env):
            raise Invalid('a variable\'s name must not be empty, or hold "="', "env")

    def predict(self) -> Mapping[str, Json]:
        return {"port": self.port, "url": self.url} | ({"log": self.log} if self.log else {})

    def holds(self) -> Iterable[str]:
        ports = [f"port:{port}" for port in self._ports()]
        return [*ports, key_of(self.log)] if self.log and self.log != os.devnull else ports

    def needs(self) -> Iterable[str]:
        yield key_of(self.cwd)
        if self.log:
            yield parent_key(self.log)
        for word in self.argv:  # any of them may name a file, such as its script
            yield key_of(os.path.join(self.cwd, word))

    def time_limit(self, action: Action) -> float | None:
        # A little more than its own, whose message shows the log.
        return self.start_timeout + 60 if action is Action.CREATE else None

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if proposal.action is Action.CREATE:
            ports = self._ports()
            await self._require_free(
                [port for port in ports if not proposal.managed(f"port:{port}")]
            )
            if any(map(proposal.managed, self.holds())):  # which is stopped first
                await on_thread(self._require_program)
            return None
        assert proposal.current
        if proposal.action is Action.ADOPT:
            return Verdict(id=await _canonical_id(proposal.current.id))
        if proposal.action is Action.DELETE:
            return Verdict(dependants=())
        return Verdict(attributes={} if proposal.forcing else proposal.current.attributes)

    def _require_program(self) -> None:
        program, path = self.argv[0], self.env.get("PATH", os.environ.get("PATH", os.defpath))
        if not os.path.isdir(self.cwd):
            raise NotFound(f"there is no directory {self.cwd}")
        folders = [""] if "/" in program else path.split(os.pathsep)
        if not any(os.path.exists(os.path.join(self.cwd, each, program)) for each in folders):
            raise NotFound(f'there is no program "{program}"')

    async def _require_free(self, ports: Iterable[int]) -> None:
        for port in ports:
            if await on_thread(port_answers, port):
                raise Refused(f"another program is already listening on port {port}")

    async def handle_create(self, ctx: Context) -> str:
        await self._require_free(self._ports())
        log = await on_thread(Log.choose, self.log, ctx.token)
        env = {**_inherited(ctx), **self.env, TOKEN_VARIABLE: ctx.token}
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                pid, start_times = await on_thread(spawn_launcher, theirs)
            await ctx.save(pid=pid, births=start_times, log=list(log))
            command = {"argv": self.argv, "cwd": self.cwd, "env": env, "log": log.path}
            failure = await on_thread(send_command, ours, command)
        if failure:
            await _clean_up_failed_start(ctx)
            raise Refused(failure)
        if log.own:
            await ctx.save(log_fingerprint=list(await on_thread(log.claim, ctx.token)))
        return _id_of(ctx)

    async def find_created(self, ctx: Context) -> str | None:
        if "pid" not in ctx.data:
            return None
        job = _job(ctx)
        if not await on_thread(job.is_still_launcher) and await on_thread(job.is_running):
            return _id_of(ctx)
        await _clean_up_failed_start(ctx)
        return None

    async def handle_import(self, ctx: Context) -> None:
        pid, start_time = await _importable(ctx.id)
        for port in self._ports():
            if not await on_thread(Job(pid, {str(pid): start_time}, ctx.token).listens_on, port):
                raise Refused(f"process {pid} is not listening on port {port}")
        await ctx.save(
            pid=pid, births={str(pid): start_time}, log=[self.log or os.devnull, 0, False]
        )

    async def handle_update(self, ctx: Context, old: Self) -> None:
        """The new timeouts count from the next action."""

    async def handle_suspend(self, ctx: Context) -> None:
        await self.read(ctx)
        await on_thread(_job(ctx).send, signal.SIGSTOP)

    async def handle_resume(self, ctx: Context) -> None:
        await self.read(ctx)
        await on_thread(_job(ctx).send, signal.SIGCONT)

    async def handle_delete(self, ctx: Context) -> None:
        if "pid" in ctx.data and (members := await on_thread(_job(ctx).members)):
            # Those that outlast the leader are then known, whatever they do to their environment.
            await ctx.save(births={**ctx.data["births"], **members})
            await on_thread(_job(ctx).send, signal.SIGTERM, signal.SIGCONT)

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is Action.DELETE:
            done = "pid" not in ctx.data or await self._has_stopped(ctx)
        else:
            done = ctx.action is not Action.CREATE or await self._has_started(ctx)
        if not done:
            ctx.poll_in(min(max((ctx.now() - ctx.started) / 10, 0.02), 1))
        return done

    async def read(self, ctx: Context) -> Json:
        if "pid" not in ctx.data or not await on_thread(_job(ctx).is_running):
            raise NotFound("the process is no longer running")
        return await self.get_attributes(ctx)

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        # The plan of an import asks before `handle_import` has saved anything.
        await (self.read(ctx) if "pid" in ctx.data else _importable(ctx.id))
        return {}  # a running process cannot be given other arguments

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        log = _log(ctx).path if "log" in ctx.data else self.log
        return {**self.predict(), "pid": ctx.data.get("pid"), "log": log}

    async def _has_started(self, ctx: Context) -> bool:
        job, waited = _job(ctx), ctx.now() - ctx.started
        if not await on_thread(job.is_running):
            ending = _describe_exit(await on_thread(job.reap))
            raise ResourceError(f"the process {ending}; {await on_thread(_log(ctx).tail)}")
        if not self.port and not self.url:
            return waited >= _SETTLE_SECONDS
        awaited = await on_thread(self._unmet_condition, job)
        if awaited is None:
            return True
        if waited >= self.start_timeout:
            tail = await on_thread(_log(ctx).tail)
            raise ResourceError(f"waited {self.start_timeout:g} s for {awaited}; {tail}")
        ctx.progress(f"waiting for {awaited}")
        return False

    async def _has_stopped(self, ctx: Context) -> bool:
        job = _job(ctx)
        if not await on_thread(job.members):
            await on_thread(job.reap)
            await _discard_log(ctx)
            return True
        if ctx.now() - ctx.started >= self.stop_timeout:
            ctx.progress(f"it outlasted SIGTERM by {self.stop_timeout:g} s, so it gets SIGKILL")
            await on_thread(job.send, signal.SIGKILL)
        return False

    def _unmet_condition(self, job: Job) -> str | None:
        for port in self._ports():
            if not job.listens_on(port):
                return f"the process to listen on port {port}"
        return "its URL to answer" if self.url and not _url_answers(self.url) else None

    def _ports(self) -> list[int]:
        """Those that must be its own. Raises `ValueError` for a bad URL."""
        ports = {self.port} if self.port else set()
        if self.url:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError
            port = parts.port or (80 if parts.scheme == "http" else 443)
            if re.fullmatch(r"localhost|127\.[0-9.]+|0\.0\.0\.0|::1?", parts.hostname):
                ports.add(port)
        return sorted(ports)


def _inherited(ctx: Context) -> dict[str, str]:
    names = _INHERITED + _OF_THE_USER if ctx.may_use_host_credentials else _INHERITED
    found = {name: os.environ[name] for name in names if name in os.environ}
    # With no HOME at all, most programs would look the user's up.
    return found if ctx.may_use_host_credentials else found | {"HOME": "/nonexistent"}


def _job(ctx: Context) -> Job:
    return Job(ctx.data["pid"], ctx.data["births"], ctx.token)


def _log(ctx: Context) -> Log:
    return Log(*ctx.data["log"])


def _id_of(ctx: Context) -> str:
    return _spell_id(ctx.data["pid"], ctx.token)


def _spell_id(pid: int, token: str) -> str:
    """Not the pid alone, which a replacement could get again."""
    return f"{pid}-{token[:8]}"


async def _canonical_id(given: str) -> str:
    """Return the ID that a process has if a resource started it, or else its pid."""
    try:
        pid, _ = await _importable(given)
    except Refused:  # which the import itself reports
        return given
    if token := await on_thread(token_of, pid):
        return _spell_id(pid, token)
    # A program can hide its environment, and then only the ID itself shows whose it is.
    return given if re.fullmatch("[0-9]+-[0-9a-f]{8}", given) else str(pid)


async def _importable(given: str) -> tuple[int, str]:
    """Return the pid and the start time of the process that an ID names."""
    match = re.fullmatch("([1-9][0-9]{0,8})(-.+)?", given)
    if match is None:
        raise Refused("the ID to import must be the process's pid")
    pid = int(match[1])
    if (start_time := await on_thread(start_time_of, pid)) is None:
        raise NotFound(f"there is no process {pid}")
    if pid in (1, os.getpgrp()) or os.getpgid(pid) != pid:
        raise Refused(f"process {pid} must lead a group of its own, as a delete stops it all")
    return pid, start_time


async def _clean_up_failed_start(ctx: Context) -> None:
    """Clear away a start that came to nothing."""
    await on_thread(_kill, _job(ctx))
    await _discard_log(ctx)
    await ctx.save(pid=None, births=None, log=None, log_fingerprint=None)


async def _discard_log(ctx: Context) -> None:
    log, known = _log(ctx), ctx.data.get("log_fingerprint")
    if not await on_thread(log.discard, ctx.token, Fingerprint(*known) if known else None):
        ctx.warn(f"left {log.path}, which is not the log that this process began")


def _kill(job: Job) -> None:
    deadline = time.monotonic() + 5
    while job.send(signal.SIGKILL):
        if time.monotonic() > deadline:
            raise ResourceError(f"the group of process {job.pid} does not end on SIGKILL")
        time.sleep(0.005)
    job.reap()


def _describe_exit(status: int | None) -> str:
    if status is None:
        return "has exited"
    if status < 0:
        return f"was ended by signal {-status} ({str(signal.strsignal(-status)).lower()})"
    return f"exited with status {status}"


def _url_answers(url: str) -> bool:
    import httpx

    # Only the status is wanted, and a proxy would answer for another machine's loopback.
    try:
        with httpx.stream("GET", url, timeout=2, trust_env=False) as reply:
            return reply.status_code < 400
    except httpx.TransportError:
        return False
