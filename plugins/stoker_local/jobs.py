"""Controls a detached process and its group, without confusing it with a later user of its pid.

Every call here blocks.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stoker.plugin import Json

TOKEN_VARIABLE = "STOKER_TOKEN"
_LAUNCHER = str(Path(__file__).with_name("launcher.py"))


def start_time_of(pid: int) -> str | None:
    """Return a start time that tells this process from others with its pid. None if it is gone."""
    import psutil

    try:
        if sys.platform == "linux":
            # psutil's time of creation moves here when the clock is set; ticks since boot do not.
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
            return f"{boot}/{int(ticks)}"
        return str(psutil.Process(pid).create_time())
    except (FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess):
        return None


def _is_alive(pid: int) -> bool:
    import psutil

    try:
        process = psutil.Process(pid)
        # A zombie's other threads may still hold its ports.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


def token_of(pid: int) -> str | None:
    """Return the token of the resource that started a process, if its environment shows one."""
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).environ().get(TOKEN_VARIABLE)
    return None


class Job(NamedTuple):
    """A process that leads its own group."""

    pid: int
    start_times: Mapping[str, str]
    """The start times of the leader and of the members seen so far, by pid."""
    token: str

    def is_running(self) -> bool:
        return self._is_known(self.pid) and _is_alive(self.pid)

    def is_still_launcher(self) -> bool:
        """Return whether the process is still the launcher, and has not started its program."""
        import psutil

        with suppress(psutil.Error):
            return _LAUNCHER in psutil.Process(self.pid).cmdline()
        return False

    def members(self) -> dict[str, str]:
        """Return the start times of the group's living processes, by pid.

        A group's number can be reused once the group is empty. So the group counts as this one only
        if it has a process that was seen before, or one that inherited the token.
        """
        import psutil

        group = []
        for pid in psutil.pids():
            with suppress(ProcessLookupError, PermissionError):
                if os.getpgid(pid) == self.pid:
                    group.append(pid)
        if not any(self._is_known(pid) or token_of(pid) == self.token for pid in group):
            return {}
        return {
            str(pid): start_time
            for pid in group
            if _is_alive(pid) and (start_time := start_time_of(pid))
        }

    def send(self, *signals: signal.Signals) -> bool:
        """Signal the group, and say whether any of it was left."""
        if not self.members():
            return False
        with suppress(ProcessLookupError):
            for each in signals:
                os.killpg(self.pid, each)
        return True

    def reap(self) -> int | None:
        """The leader's exit status, negative for a signal. Only its parent can learn it, once."""
        if self._is_known(self.pid):
            with suppress(ChildProcessError):
                pid, status = os.waitpid(self.pid, os.WNOHANG)
                return os.waitstatus_to_exitcode(status) if pid else None
        return None

    def listens_on(self, port: int) -> bool:
        """Whether the group, or a descendant of its leader, is listening on a TCP port."""
        import psutil

        pids = set(map(int, self.members()))
        with suppress(psutil.NoSuchProcess):
            pids.update(each.pid for each in psutil.Process(self.pid).children(recursive=True))
        hidden = False
        for pid in pids:
            try:
                sockets = psutil.Process(pid).net_connections("tcp")
            except psutil.AccessDenied:
                hidden = True
            except psutil.NoSuchProcess:
                continue
            else:
                if any(s.status == psutil.CONN_LISTEN and s.laddr.port == port for s in sockets):
                    return True
        # A program that changes its user hides its sockets, but the port was free when it began.
        return hidden and port_answers(port)

    def _is_known(self, pid: int) -> bool:
        return str(pid) in self.start_times and self.start_times[str(pid)] == start_time_of(pid)


def port_answers(port: int) -> bool:
    try:
        socket.create_connection(("localhost", port), timeout=1).close()
    except OSError:
        return False
    return True


def spawn_launcher(channel: socket.socket) -> tuple[int, dict[str, str]]:
    """Start the launcher in a session of its own. Returns its pid, and its start time by pid."""
    # Not `posix_spawn`: a Python built for old systems, as conda's is, cannot give it a session.
    launcher = subprocess.Popen(
        [sys.executable, "-I", "-S", _LAUNCHER],
        stdin=channel.fileno(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    launcher.returncode = 0  # or `subprocess` would take the exit status before `Job.reap` could
    return launcher.pid, {str(launcher.pid): start_time_of(launcher.pid) or ""}


def send_command(channel: socket.socket, command: Json) -> str:
    """Tell the launcher what to run. Returns the reason if it could not, or else empty text."""
    channel.sendall(json.dumps(command).encode())
    channel.shutdown(socket.SHUT_WR)
    with channel.makefile("rb") as reply:
        return reply.read().decode()
