"""Opens the server's socket, and sets up the uvicorn server that answers on it."""

from __future__ import annotations

import contextlib
import logging
import socket
from typing import TYPE_CHECKING, Any

from stoker.cli.invocation import Invocation
from stoker.errors import Rejected

if TYPE_CHECKING:
    import uvicorn


def resolve(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        raise Rejected(f'--host: "{host}" is not an address, or a name that has one') from None
    return family, address


def listen(family: socket.AddressFamily, address: Any) -> socket.socket:
    try:
        listener = socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        raise Rejected(f"cannot listen: {error.strerror}") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def make_server(cli: Invocation, config: uvicorn.Config) -> uvicorn.Server:
    """Make a server that logs requests unless it is quiet, and leaves signals to the command."""
    import uvicorn

    class Server(uvicorn.Server):
        def capture_signals(self) -> Any:
            return contextlib.nullcontext()

    if not cli.quiet:
        requests, handler = logging.getLogger("uvicorn.access"), logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        requests.addHandler(handler)
        requests.setLevel(logging.INFO)
        requests.propagate = False
    try:
        config.load()
    except OSError as error:
        raise Rejected(f"--tls-cert and its key cannot be used: {error.strerror}") from None
    server = Server(config)
    cli.drain = lambda: setattr(server, "should_exit", True)
    return server
