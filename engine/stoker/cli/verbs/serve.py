"""`stoker serve`."""

from __future__ import annotations

import contextlib
import gc
import logging
import os
import socket
import stat
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

import stoker
from stoker.cli import options, setup
from stoker.cli.invocation import Invocation
from stoker.cli.verbs import verb
from stoker.errors import Rejected

if TYPE_CHECKING:
    import uvicorn

    from stoker.api import Authenticator

_FILE = click.Path(exists=True, dir_okay=False)
_GRACE_SECONDS = 10


def _web_address(ctx: click.Context, param: click.Parameter, url: str | None) -> str | None:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url or "")
        plain = not (parts.query or parts.fragment or parts.username) and parts.port != 0
        if url is None or (parts.scheme in ("http", "https") and parts.hostname and plain):
            return url
    raise click.BadParameter("write it as https://HOST[:PORT][/PATH]")


@verb("serve")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="The address to listen on.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8004,
    show_default=True,
    metavar="N",
    help="0 takes a free one.",
)
@click.option(
    "--url",
    metavar="URL",
    callback=_web_address,
    help="Where alarms and servers reach this one, for signal URLs.  [default: host and port]",
)
@click.option(
    "--token-file",
    type=_FILE,
    help="Ask for a static token. Each line is: PROJECT TOKEN. The file is made private.",
)
@click.option("--keystone", metavar="URL", callback=_web_address, help="Ask for Keystone's tokens.")
@click.option(
    "--own-credentials",
    is_flag=True,
    help="Lend this process's credentials and settings to every caller that has a token.",
)
@click.option(
    "--allow",
    metavar="PATTERN",
    multiple=True,
    help="Only the types that fit, such as OS::Heat::*.",
)
@click.option(
    "--host-access", is_flag=True, help="Turn on Local::*, so callers can run programs here."
)
@click.option(
    "--max-body",
    type=click.IntRange(min=1),
    default=16 * 1024 * 1024,
    metavar="BYTES",
    help="The largest request.  [default: 16 MiB]",
)
@click.option("--tls-cert", type=_FILE, help="Speak HTTPS, with this certificate chain.")
@click.option("--tls-key", type=_FILE, help="Its key, if that is in another file.")
@options.running
async def serve(
    cli: Invocation,
    host: str,
    port: int,
    url: str | None,
    token_file: str | None,
    keystone: str | None,
    own_credentials: bool,
    allow: tuple[str, ...],
    host_access: bool,
    max_body: int,
    tls_cert: str | None,
    tls_key: str | None,
) -> None:
    """Serve Heat's API at /v1/PROJECT, until Ctrl-C.

    With neither --token-file nor --keystone, it serves only the user who runs it, and acts with
    that user's credentials.
    """
    try:
        import uvicorn

        from stoker.api import Api
        from stoker.api.access import is_loopback
    except ModuleNotFoundError as error:
        raise Rejected(f"serving needs {error.name}; install stoker[api]") from None

    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert")
    if host_access and keystone:
        raise click.UsageError(
            "--host-access cannot be given with --keystone, since a member of any project "
            "could run programs here; use --token-file"
        )
    if host_access and not token_file:
        raise click.UsageError("--host-access needs --token-file")
    if (token_file or keystone) and not own_credentials:
        _refuse_unused_settings(cli, bool(keystone))
    auth = _authenticator(cli, token_file, keystone)
    family, address = _resolve(host, port)
    if auth is None and not is_loopback(address[0]):
        raise click.UsageError(f"--host {host} needs --token-file or --keystone")
    if not url and address[0] in ("0.0.0.0", "::"):
        raise click.UsageError(f"--host {host} needs --url, to say where signals are to be sent")
    catalog = stoker.Catalog(allow=allow or None, host_access=host_access)
    catalog.usable()  # so that no request waits for an import
    for pattern in allow:
        if not catalog.restricted([pattern]).usable():
            raise Rejected(f'--allow: "{pattern}" fits no type that is on; see `stoker types`')

    with _listen(family, address) as listener:
        named = f"[{host}]" if ":" in host else host
        here = f"{'https' if tls_cert else 'http'}://{named}:{listener.getsockname()[1]}"
        engine = setup.open_engine(cli, plugins=catalog, resume=lambda name: api.unattended(name))
        api: Api = Api(
            engine, auth=auth, url=url or here, own_credentials=own_credentials, max_body=max_body
        )
        config = uvicorn.Config(
            api,
            lifespan="off",
            ws="none",
            log_config=None,
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
        )
        server = _server(cli, config)
        gc.set_threshold(2_000, 10, 50)  # for short pauses; other verbs have it set for few
        async with engine:
            cli.answer({"url": here}, [f"serving Heat's API at {here}/v1/PROJECT"])
            await server.serve([listener])


def _refuse_unused_settings(cli: Invocation, keystone: bool) -> None:
    """Callers with tokens get none of the server's settings, but for how to reach OpenStack."""
    from stoker.api.keystone import connection_settings

    for name, value in cli.settings.items():
        section, _, key = name.partition(".")
        if not (keystone and section == "openstack" and connection_settings({key: value})):
            flag = "--os-cloud" if name == "openstack.cloud" else f"--set {name}"
            raise click.UsageError(f"{flag} needs --own-credentials, or no run would use it")


def _authenticator(
    cli: Invocation, token_file: str | None, keystone: str | None
) -> Authenticator | None:
    from stoker.api import Keystone, StaticTokens

    if token_file and keystone:
        raise click.UsageError("give --token-file or --keystone, not both")
    if keystone:
        cacert = setup.settings(cli).get("openstack", {}).get("cacert")
        try:
            return Keystone(keystone, cacert=str(Path(cacert).expanduser()) if cacert else None)
        except OSError as error:
            raise Rejected(f"cannot load the certificates in {cacert}: {error.strerror}") from None
        except RuntimeError:
            raise Rejected(f"cannot find the home folder in {cacert}") from None
    if not token_file:
        return None
    try:
        auth = StaticTokens(_read_tokens(Path(token_file).read_text("utf-8-sig")))
    except ValueError as error:
        raise Rejected(f"{token_file}: {error}") from None
    _make_private(cli, Path(token_file))
    return auth


def _make_private(cli: Invocation, file: Path) -> None:
    """Keep a token file from other users. Another user's file may be shared with a group."""
    status = file.stat()
    mode, is_own = stat.S_IMODE(status.st_mode), status.st_uid == os.geteuid()
    if not stat.S_ISREG(status.st_mode) or not mode & (0o066 if is_own else 0o026):
        return
    if is_own and not mode & stat.S_IWOTH:  # or anyone may have added a token
        with contextlib.suppress(OSError):
            file.chmod(mode & 0o700)
            message = f"{file} had mode {mode:04o}, and is now private"
            cli.print_stderr([f"{message}; change its tokens if another user may have read them"])
            return
    raise Rejected(f"{file} has mode {mode:04o}, which opens it to other users; give it mode 0600")


def _read_tokens(text: str) -> dict[str, str]:
    """No message quotes a line, which may be a token."""
    tokens = {}
    for number, line in enumerate(text.splitlines(), 1):
        match line.split():
            case []:
                pass
            case [first, *_] if first.startswith("#"):
                pass
            case [project, token] if project not in tokens:
                tokens[project] = token
            case _:
                raise ValueError(f"line {number} must be PROJECT TOKEN, once for each project")
    if not tokens:
        raise ValueError("it has no line of PROJECT TOKEN")
    return tokens


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        raise Rejected(f'--host: "{host}" is not an address, or a name that has one') from None
    return family, address


def _listen(family: socket.AddressFamily, address: Any) -> socket.socket:
    try:
        listener = socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        raise Rejected(f"cannot listen: {error.strerror}") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _server(cli: Invocation, config: uvicorn.Config) -> uvicorn.Server:
    """One that logs requests unless told to be quiet, and leaves signals to the command."""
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
