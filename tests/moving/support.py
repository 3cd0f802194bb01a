"""The cloud's clients, files and guests, as the user `demo` has them."""

import contextlib
import functools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.api.live.test_keystone import log_in

SHARED = Path(os.environ["STOKER_TEST_SHARED"]).resolve()
PEERS = SHARED / "peers"
FIRST_PORT = int(os.environ["CLOUD_PORT"])
HEAT_PORT = FIRST_PORT + 7
CLOUD = Path(os.environ["OS_CLIENT_CONFIG_FILE"]).parent
GUEST = SHARED / "cloud-templates/guest-deployment.yaml"
LOGIN = {name: value for name, value in os.environ.items() if name.startswith("OS_")}
TRANSPORTS = {
    "cfn": {"config_transport": "POLL_SERVER_CFN", "signal_transport": "CFN_SIGNAL"},
    "heat": {"config_transport": "POLL_SERVER_HEAT", "signal_transport": "HEAT_SIGNAL"},
}

demo = functools.cache(lambda: log_in("demo"))


def run(*words, **variables):
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done.stdout


@functools.cache
def client():
    return Path(re.search("PATH=(.+?):", run(PEERS / "cloud", "env"))[1], "openstack")


def openstack(*words):
    return run(client(), *words)


def stoker(folder, *words):
    ledger = {"STOKER_STATE": str(folder / "state.db"), "STOKER_NAMESPACE": demo().project}
    return json.loads(run(sys.executable, "-m", "stoker", *words, "--json", **ledger))


def until(holds, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return found


def endpoint(kind):
    [service] = (each for each in demo().about["catalog"] if each["type"] == kind)
    return service["endpoints"][0]["url"].rstrip("/")


def stack_url(name):
    return demo().get(f"{endpoint('orchestration')}/stacks/{name}").headers["location"]


def ended(url):
    """The stack, once it is at rest."""

    def at_rest():
        stack = demo().get(url, params={"resolve_outputs": "false"}).json()["stack"]
        return "PROGRESS" not in stack["stack_status"] and stack

    return until(at_rest)


def reaches(url, status):
    stack = ended(url)
    assert stack["stack_status"] == status, stack["stack_status_reason"]


def outputs(url):
    found = demo().get(url).json()["stack"]["outputs"]
    return {each["output_key"]: each["output_value"] for each in found}


def servers():
    return {each["id"] for each in demo().get(f"{endpoint('compute')}/servers").json()["servers"]}


def guest_file(server_id, path):
    return CLOUD.with_name(f"guest-{FIRST_PORT}") / server_id / path


def scripts_run(server_id):
    return guest_file(server_id, "root/var/log/deployments").read_text().splitlines()


def stop_heat():
    def is_free():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", HEAT_PORT)) != 0

    if not is_free():
        with contextlib.suppress(ProcessLookupError):
            os.killpg(int((CLOUD / "heat/pid").read_text()), signal.SIGKILL)
        until(is_free, 30)
