"""`stoker-temporal worker`."""

from __future__ import annotations

import logging
import signal
from fnmatch import fnmatchcase
from typing import Any

import anyio
import click
from stoker import (
    Catalog,
    Engine,
    PostgresStore,
    StokerError,
    Tenant,
    keys_from_env,
    limits_from_env,
    plugins_from_env,
    settings_from_env,
)
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from stoker_temporal.worker import working
from stoker_temporal.workflows import TASK_QUEUE

_POSITIVE = click.IntRange(min=1)


class _Refusal(click.ClickException):
    exit_code = 2


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="stoker-temporal", message="%(prog)s %(version)s")
def main() -> None:
    """Spread stoker's stacks over many machines."""


@main.command()
@click.option(
    "--state",
    envvar="STOKER_STATE",
    show_envvar=True,
    required=True,
    metavar="URL",
    help="The ledger, as a postgresql:// URL.",
)
@click.option("--task-queue", default=TASK_QUEUE, metavar="NAME", help="The name of the fleet.")
@click.option("--stacks", type=_POSITIVE, default=100, metavar="N", help="Stacks at one time.")
@click.option(
    "--concurrency", type=_POSITIVE, default=64, metavar="N", help="Calls to plugins in one stack."
)
@click.option(
    "--connections",
    type=_POSITIVE,
    default=4,
    metavar="N",
    help="To PostgreSQL, besides one for locks.",
)
@click.option(
    "--resource-timeout",
    type=_POSITIVE,
    default=3600,
    metavar="SECONDS",
    help="For one action, where its type sets no limit.",
)
@click.option(
    "--sweep",
    type=_POSITIVE,
    default=60,
    metavar="SECONDS",
    help="Between looks for requests that Temporal never heard of.",
)
@click.option("--url", metavar="URL", help="Where the API is served, for resources' signal URLs.")
@click.option("--host-access", is_flag=True, help="Turn on the types that act on this machine.")
@click.option(
    "--share-credentials",
    "trusted",
    metavar="PATTERN",
    multiple=True,
    default=["default"],
    help="The namespaces whose stacks act with this process's credentials. It can be repeated.",
)
def worker(
    state: str,
    connections: int,
    url: str | None,
    host_access: bool,
    trusted: tuple[str, ...],
    **options: Any,
) -> None:
    """Work on stacks until SIGTERM or Ctrl-C, and then hand them on.

    Temporal is found as its own command finds it: by $TEMPORAL_ADDRESS, $TEMPORAL_NAMESPACE and
    the like, or a profile. $STOKER_KEY_FILE, $STOKER_<SECTION>__<KEY> and $STOKER_LIMIT_<NAME>
    mean what they do to stoker.
    """
    if not state.startswith(("postgresql://", "postgres://")):
        raise _Refusal("a fleet's ledger is in PostgreSQL; give a postgresql:// URL")
    if url:
        options["signal_url"] = lambda stack, key: f"{url.rstrip('/')}/signals/{stack}/{key}"

    def tenant(engine: Engine, namespace: str) -> Tenant:
        shares = any(fnmatchcase(namespace, pattern) for pattern in trusted)
        return engine.tenant(namespace, share_credentials=shares)

    options["tenant"] = tenant
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("stoker").setLevel(logging.INFO)
    try:
        options["catalog"] = Catalog(host_access=host_access, **plugins_from_env())
        options.update(settings=settings_from_env(), limits=limits_from_env())
        store = PostgresStore(state, keys=keys_from_env(), connections=connections)
        anyio.run(_serve, store, options)
    except StokerError as error:
        raise _Refusal(str(error)) from None


async def _serve(store: PostgresStore, options: dict[str, Any]) -> None:
    async with working(store, await _connect(), **options):
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            logging.getLogger("stoker.temporal").info("working for %s", options["task_queue"])
            await anext(signals)
        # The ledger is safe against a kill, so a second signal need not wait for the drain.
        signal.signal(signal.SIGINT, signal.SIG_DFL)


async def _connect() -> Client:
    try:
        where = ClientConfig.load_client_connect_config()
        where.setdefault("target_host", "localhost:7233")
        temporal = await Client.connect(**where)
        await temporal.count_workflows("WorkflowType = 'stoker.sweep'")  # is the namespace there?
    except (RuntimeError, ValueError, OSError, RPCError) as error:
        hint = "see $TEMPORAL_ADDRESS and $TEMPORAL_NAMESPACE"
        raise _Refusal(f"cannot use Temporal ({hint}): {error}") from None
    return temporal
