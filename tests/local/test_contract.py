"""Every type of stoker_local keeps the plugin contract, on a real disk and real processes."""

import getpass
import socket
import sys

import psutil
import pytest

import stoker_local
from stoker.testing import Kit, Stored
from stoker_local.directory import Directory
from stoker_local.file import File
from stoker_local.process import Process

LISTEN = """
import signal, socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
signal.pause()
"""


@pytest.fixture
def kit_options(tmp_path):
    return {"inventory": lambda: tmp_path.rglob("*")}


async def test_directory(kit, tmp_path):
    await kit.check_contract(
        Directory(path=str(tmp_path / "a")),
        Directory(path=str(tmp_path / "b"), mode="0700", owner=getpass.getuser()),
        older=[Stored(1, {"path": str(tmp_path / "a"), "mode": "0755"})],
    )


async def test_file(kit, tmp_path):
    await kit.check_contract(
        File(path=str(tmp_path / "a"), content="one"),
        File(path=str(tmp_path / "b"), content="two", mode="0600", owner=getpass.getuser()),
        older=[Stored(1, {"path": str(tmp_path / "a"), "mode": "0644", "content": "one"})],
    )


async def test_process(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    argv = [sys.executable, "-IS", "-c", LISTEN, str(port)]
    log = tmp_path / "log"
    log.touch()  # an imported process leaves its log, as it does any that it did not make

    def inventory():
        children = psutil.Process().children()
        running = [each.pid for each in children if each.status() != psutil.STATUS_ZOMBIE]
        return [*running, *tmp_path.iterdir()]

    async with Kit(real_time=True, inventory=inventory) as kit:
        await kit.check_contract(
            Process(argv=argv, port=port, log=str(log)),
            Process(
                argv=argv, port=port, log=str(log), start_timeout=30, stop_timeout=5, env={"A": "1"}
            ),
            faults=8,  # each costs real processes; these leave out only some polls and reads
        )


def test_every_type_has_a_contract():
    for name in stoker_local.stoker_types():
        assert f"test_{name.removeprefix('Local::').lower()}" in globals()
