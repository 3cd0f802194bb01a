"""The flags of `stoker serve`, and the checks that they fit together."""

from __future__ import annotations

import contextlib
import gc
from urllib.parse import urlsplit

import click

import stoker
from stoker.cli import options, setup
from stoker.cli.invocation import Invocation
from stoker.cli.server import network
from stoker.cli.server.auth import make_authenticator
from stoker.cli.verbs import verb
from stoker.errors import Rejected
from stoker.plugin.files import check_certificate_size
from stoker.variables import plugins_from_env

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
    help="The port to listen on; 0 takes a free one.",
)
@click.option(
    "--url",
    metavar="URL",
    callback=_web_address,
    help="The base of the signal URLs that alarms and servers call.  [default: host and port]",
)
@click.option(
    "--token-file",
    type=_FILE,
    help="Require a static token. Each line of FILE is: PROJECT TOKEN. FILE is made private.",
)
@click.option(
    "--keystone",
    metavar="URL",
    callback=_web_address,
    help="Require a token of the Keystone at URL.",
)
@click.option(
    "--own-credentials",
    is_flag=True,
    help="Share this process's credentials and settings with every caller that has a token.",
)
@click.option(
    "--allow",
    metavar="PATTERN",
    multiple=True,
    help="Allow only the types that match, such as OS::Heat::*. It can be repeated.",
)
@click.option(
    "--host-access",
    is_flag=True,
    help="Turn on Local::*, so that callers can write files and run programs here.",
)
@click.option(
    "--max-body",
    type=click.IntRange(min=1),
    default=16 * 1024 * 1024,
    metavar="BYTES",
    help="The largest request.  [default: 16 MiB]",
)
@click.option("--tls-cert", type=_FILE, help="Serve HTTPS, with this certificate chain.")
@click.option("--tls-key", type=_FILE, help="The certificate's key, if it is in another file.")
@options.working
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
    try:
        check_certificate_size(tls_cert, tls_key)
    except OSError as error:
        raise click.UsageError(f"cannot read --tls-cert or --tls-key: {error.strerror}") from None
    if host_access and keystone:
        raise click.UsageError(
            "--host-access cannot be given with --keystone, since a member of any project "
            "could run programs here; use --token-file"
        )
    if host_access and not token_file:
        raise click.UsageError("--host-access needs --token-file")
    if (token_file or keystone) and not own_credentials:
        _refuse_unused_settings(cli, bool(keystone))
    auth = make_authenticator(cli, token_file, keystone)
    family, address = network.resolve(host, port)
    if auth is None and not is_loopback(address[0]):
        raise click.UsageError(f"--host {host} needs --token-file or --keystone")
    if not url and address[0] in ("0.0.0.0", "::"):
        raise click.UsageError(f"--host {host} needs --url, to say where signals are to be sent")
    catalog = stoker.Catalog(allow=allow or None, host_access=host_access, **plugins_from_env())
    catalog.usable()  # so that no request waits for an import
    for pattern in allow:
        if not (catalog.restricted([pattern]).usable() or catalog.is_claimed(pattern)):
            raise Rejected(f'--allow: "{pattern}" fits no type that is on; see `stoker types`')

    with network.listen(family, address) as listener:
        named = f"[{host}]" if ":" in host else host
        here = f"{'https' if tls_cert else 'http'}://{named}:{listener.getsockname()[1]}"
        engine = setup.open_engine(
            cli, plugins=catalog, needs_plugins=True, resume=lambda name: api.unattended(name)
        )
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
        server = network.make_server(cli, config)
        gc.set_threshold(2_000, 10, 50)  # short pauses matter more here than few of them
        async with engine:
            await api.announce()
            cli.answer({"url": here}, [f"serving Heat's API at {here}/v1/PROJECT"])
            await server.serve([listener])


def _refuse_unused_settings(cli: Invocation, keystone: bool) -> None:
    """Refuse a setting that no run would use.

    Callers with tokens get none of the server's settings. Under Keystone, those for OpenStack say
    how to reach it, and who the trustee is.
    """
    for name in cli.settings:
        if not (keystone and name.startswith("openstack.")):
            flag = "--os-cloud" if name == "openstack.cloud" else f"--set {name}"
            raise click.UsageError(f"{flag} needs --own-credentials, or no run would use it")
