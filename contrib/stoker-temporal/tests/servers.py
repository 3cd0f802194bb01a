"""The real PostgreSQL, the real Temporal, and workers, each a process of its own."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psycopg

COMMAND = Path(sys.executable).with_name("stoker-temporal")


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    found = shutil.which(name) or (debian and debian[-1])
    assert found, f"{name} is not on the PATH; see the README"
    return found


def wait_for(process, is_ready, log):
    deadline = time.monotonic() + 90
    while not is_ready():
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.1)


@contextlib.contextmanager
def running(command, log, stop=signal.SIGKILL, **how):
    with log.open("a") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, **how)
    try:
        yield process
    finally:
        process.send_signal(stop)
        process.wait()


class Postgres:
    """Reached only by a socket in a folder of its own."""

    def __init__(self, folder, process):
        self.folder, self.process, self._made = folder, process, 0

    def url(self, database):
        return f"postgresql://admin@/{database}?host={self.folder}&port=5432"

    def query(self, statement, url=None):
        with psycopg.connect(url or self.url("postgres"), autocommit=True) as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        self._made += 1
        self.query(f"CREATE DATABASE ledger{self._made}")
        return self.url(f"ledger{self._made}")


@contextlib.contextmanager
def postgres_server(fsync="off"):
    with tempfile.TemporaryDirectory(prefix="stoker-pg-") as name:
        folder, user = Path(name), "nobody" if os.geteuid() == 0 else None
        shutil.chown(folder, user or os.geteuid())
        how = {"cwd": folder, "user": user, "env": {"PATH": os.defpath, "LC_ALL": "C"}}
        setup = [program("initdb"), "-Ddata", "-Uadmin", "-Atrust", "-EUTF8", "--no-sync"]
        subprocess.run(setup, check=True, stdout=subprocess.DEVNULL, **how)
        command = [program("postgres"), "-Ddata", "-h", "", "-k", name, f"--fsync={fsync}"]
        log = folder / "log"
        with running(command, log, signal.SIGQUIT, **how) as process:
            wait_for(process, lambda: "ready to accept" in log.read_text(), log)
            yield Postgres(folder, process)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@contextlib.contextmanager
def temporal_server(address, folder, *settings):
    """It keeps its state in memory, and loses it when it ends."""
    host, port = address.split(":")
    command = [program("temporal"), "server", "start-dev", "--headless", "--ip", host, "-p", port]
    command += [f"--dynamic-config-value={each}" for each in settings]
    log = folder / "temporal.log"
    log.write_text("")
    environment = {"HOME": str(folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    with running(command, log, env=environment) as process:
        wait_for(process, lambda: re.search(f"Server: .*:{port}", log.read_text()), log)
        yield process


def worker_environment(folder, address, url):
    """None of the caller's settings, and the plugin of `world.py` as if it were installed."""
    installed = folder / "site/world-1.dist-info"
    installed.mkdir(parents=True, exist_ok=True)
    (installed / "METADATA").write_text("Name: world\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[stoker]\nworld = world\n")
    return {
        "HOME": str(folder),
        "PYTHONPATH": os.pathsep.join([str(installed.parent), str(Path(__file__).parent)]),
        "STOKER_STATE": url,
        "STOKER_WORLD__FOLDER": str(folder / "world"),
        "TEMPORAL_ADDRESS": address,
    }


@contextlib.contextmanager
def workers(count, folder, environment, *flags):
    with contextlib.ExitStack() as stack:
        logs = [Path(tempfile.mkdtemp(prefix="worker-", dir=folder), "log") for _ in range(count)]
        processes = [
            stack.enter_context(running([COMMAND, "worker", *flags], log, env=environment))
            for log in logs
        ]
        for process, log in zip(processes, logs, strict=True):
            wait_for(process, lambda log=log: "working for" in log.read_text(), log)
        yield processes
