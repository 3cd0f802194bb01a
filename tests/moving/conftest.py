"""A move off the real Heat, and then stoker in Heat's place, with real guests and Horizon.

These tests stop the cloud's Heat for good, so they need a cloud of their own. The files run in the
order of their names, which puts those that need Heat first.
"""

import os
import subprocess

import pytest

from tests.api.serving import Server

if os.environ.get("STOKER_TEST_CLOUD") and os.environ.get("STOKER_TEST_SHARED"):
    from tests.moving import support
else:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def guests():
    """Plays every server that appears."""
    command = [support.PEERS / "guest", "watch"]
    subprocess.run([*command[:1], "install"], check=True, capture_output=True)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as watching:
        yield
        watching.terminate()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("moving")


@pytest.fixture(scope="module")
def server(folder):
    """`stoker serve --keystone` at Heat's address. Its trustee has no role in demo's project."""
    support.stop_heat()
    flags = "--port", str(support.HEAT_PORT), "--keystone", os.environ["OS_AUTH_URL"]
    trustee = support.LOGIN | {"OS_USERNAME": "service", "OS_PROJECT_NAME": "service"}
    with Server(folder, *flags, env=trustee) as server:
        yield server
