"""With no authentication, the server admits its own user alone. These use real sockets."""

import contextlib
import os
import socket

import httpx
import pytest

from stoker.api import Api, peers
from tests.api.serving import serving
from tests.api.support import ORIGIN, hot, thing
from tests.api.test_serve import eventually

NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture(params=["the kernel", "psutil"])
def each_owner_lookup(request, monkeypatch):
    if request.param == "psutil":
        monkeypatch.setattr(peers, "_owner_by_kernel", lambda near, far: None)


@contextlib.contextmanager
def connected(listen="127.0.0.1", call="127.0.0.1"):
    """Gives the client's socket, and the two addresses as the server sees them."""
    six = {"family": socket.AF_INET6, "dualstack_ipv6": True} if ":" in listen else {}
    if ":" in listen + call:
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("this machine has no IPv6")
    listener = socket.create_server((listen, 0), **six)
    client = socket.create_connection((call, listener.getsockname()[1]))
    with listener, client, listener.accept()[0] as served:
        yield client, (served.getpeername()[:2], served.getsockname()[:2])


@pytest.mark.parametrize(
    ("listen", "call"),
    [
        ("127.0.0.1", "127.0.0.1"),
        ("::1", "::1"),
        ("::ffff:127.0.0.1", "127.0.0.1"),
        ("127.0.0.1", "::ffff:127.0.0.1"),
    ],
)
async def test_a_connection_is_its_users_until_it_is_closed(
    each_owner_lookup, listen, call, monkeypatch
):
    with connected(listen, call) as (client, ends):
        assert await peers.is_own_user(*ends)
        with monkeypatch.context() as patch:
            patch.setattr("os.geteuid", lambda: 2**31)
            assert not await peers.is_own_user(*ends)
        client.shutdown(socket.SHUT_WR)
        assert await peers.is_own_user(*ends)
        client.close()  # what lingers of it is root's
        assert not await peers.is_own_user(*ends)


async def test_a_listener_on_the_peers_port_does_not_stand_in_for_it(each_owner_lookup):
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        assert not await peers.is_own_user(one.getsockname(), two.getsockname())


@pytest.mark.parametrize(
    "ends",
    [(None, ("/run/api.sock", None)), (("::1", 0), None)],
)
async def test_a_peer_that_cannot_be_told_is_refused(ends):
    assert not await peers.is_own_user(*ends)


async def test_a_request_from_within_the_process_is_admitted(engine):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(Api(engine))) as http:
        assert (await http.get(f"{ORIGIN}/v1/demo/stacks")).status_code == 200


def status_for_nobody(url, request_line):
    """Send a request from a socket that the user `nobody` has made."""
    os.seteuid(NOBODY)
    try:
        client = socket.socket()
    finally:
        os.seteuid(0)
    with client:
        client.connect(("127.0.0.1", httpx.URL(url).port))
        client.sendall(f"{request_line} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
        return int(client.recv(1024).split()[1])


@as_root
def test_another_user_gets_nothing_but_what_a_signal_url_gives(tmp_path):
    outputs = {"url": {"value": {"get_attr": ["handle", "endpoint"]}}}
    template = hot({"handle": thing("OS::Heat::WaitConditionHandle")}, outputs=outputs)
    with serving(tmp_path) as url, httpx.Client(follow_redirects=True) as http:
        http.post(f"{url}/v1/demo/stacks", json={"stack_name": "web", "template": template})
        stack = f"{url}/v1/demo/stacks/web"
        [signal] = eventually(lambda: http.get(stack).json()["stack"].get("outputs"))
        assert status_for_nobody(url, "GET /v1/demo/stacks") == 403
        assert status_for_nobody(url, f"POST {signal['output_value'].removeprefix(url)}") == 200
        assert status_for_nobody(url, "GET /healthcheck") == 200
