"""A cloud for one command alone, whose services log each request and whose Heat exports.

python -m tests.benchmarks.own_cloud [+SERVICE]... COMMAND...

It has Heat and the services that ../shared/peers/cloud starts by default. `+swift` adds one by its
name, and `+all` adds every one that a contracts.yaml asks for. It runs a temporary copy of
../shared/peers with the additions below, on ports that are free.
"""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from itertools import takewhile
from pathlib import Path

PEERS = Path(__file__).parents[3] / "shared" / "peers"
PORTS = 20
SERVICES = ("keystone", "neutron", "octavia", "glance", "placement", "nova", "cinder", "heat")

LOG_REQUESTS = """
def serve(name, serve=serve):
    import gc
    import waitress

    gc.set_threshold(100_000, 20, 100)  # the services' heaps are large, and slow to search

    def logging(application, serve=waitress.serve, **options):
        def logged(environ, respond):
            with open({log!r}, "a") as log:
                print(name, file=log)
            return application(environ, respond)

        serve(logged, **options)

    waitress.serve = logging
    serve(name)
"""
ALLOW_EXPORT = """
CONFIG = CONFIG.replace("[DEFAULT]", "[DEFAULT]\\nenable_stack_abandon = true")
"""
# Heat's threads share one yaql parser. A clash in it loses a resource's turn, and the stack hangs.
LOCK_YAQL = """
def load(new, load=load):
    import threading
    from yaql.language.factory import YaqlEngine

    def locked(*words, parse=YaqlEngine.__call__, lock=threading.Lock(), **options):
        with lock:
            return parse(*words, **options)

    YaqlEngine.__call__ = locked
    return load(new)
"""
# Nova's fake hypervisor uploads nothing, so an image of a server would never become usable.
UPLOAD_IMAGES = """
def load(new, load=load):
    import io

    application = load(new)
    from nova.image import glance
    from nova.virt.fake import FakeDriver

    def uploading(self, context, instance, image_id, *rest, snapshot=FakeDriver.snapshot):
        snapshot(self, context, instance, image_id, *rest)
        about = {"disk_format": "raw", "container_format": "bare"}
        glance.API().update(context, image_id, about, io.BytesIO(bytes(4096)))

    FakeDriver.snapshot = uploading
    return application
"""
# Trove's stand-in guest neither pages its lists, by which Trove finds one item, nor changes a user.
KEEP_USERS = """
def page(items, limit=None, marker=None, include_marker=False):
    names = sorted(name for name in items if name >= (marker or "").partition("@")[0])
    return [items[name] for name in names], None


class Guest(Guest):
    def list_databases(self, *words, **options):
        return page(self.databases, *words, **options)

    def list_users(self, *words, **options):
        return page(self.users, *words, **options)

    def get_user(self, username, hostname):
        return self.users.get(username)
"""


def free_ports():
    for first in range(19100, 20000, PORTS):
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            for port in range(first, first + PORTS):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
    sys.exit("there are no free ports for a cloud")


@contextlib.contextmanager
def own_cloud(*services):
    """Gives the variables that reach it, and a file with the service's name for each request."""
    with tempfile.TemporaryDirectory() as folder:
        peers, log = Path(shutil.copytree(PEERS, Path(folder, "peers"))), Path(folder, "requests")
        additions = {"runtime": LOG_REQUESTS.format(log=str(log)), "heat": ALLOW_EXPORT + LOCK_YAQL}
        additions |= {"nova": UPLOAD_IMAGES, "trove_driver": KEEP_USERS}
        for module, text in additions.items():
            with (peers / "cloud_services" / f"{module}.py").open("a") as file:
                file.write(text)
        variables = {name: text for name, text in os.environ.items() if not name.startswith("OS_")}
        variables["CLOUD_PORT"] = str(free_ports())

        def cloud(*words):
            command = [sys.executable, peers / "cloud", *words]
            return subprocess.check_output(command, env=variables, text=True)

        try:
            cloud("up", *services)
            exported = (word for word in shlex.split(cloud("env")) if word.startswith("OS_"))
            yield variables | dict(word.split("=", 1) for word in exported if "=" in word), log
        finally:
            cloud("down")


if __name__ == "__main__":
    added = [word[1:] for word in takewhile(lambda word: word.startswith("+"), sys.argv[1:])]
    command = sys.argv[1 + len(added) :]
    if added == ["all"]:
        from tests.openstack.contracts import tables

        added = sorted({name for table in tables().values() for name in table.live})
    with own_cloud(*SERVICES, *added) as (variables, _):
        code = subprocess.call(command, env=variables | {"STOKER_TEST_CLOUD": "1"})
    sys.exit(code)
