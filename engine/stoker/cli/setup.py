"""Makes the engine and its store from the flags and the environment variables."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import stoker
from stoker.catalog.catalog import Catalog
from stoker.cli.project import default_state, git_commit
from stoker.errors import Rejected
from stoker.render.text import clean
from stoker.template.limits import Limits
from stoker.variables import keys_from_env, limits_from_env, plugins_from_env, settings_from_env

if TYPE_CHECKING:
    from stoker.cli.invocation import Invocation


def open_engine(
    cli: Invocation,
    *,
    plugins: Catalog | None = None,
    resume: Callable[[str], stoker.Tenant] | None = None,
    migrates: bool = True,
    needs_plugins: bool = False,
) -> stoker.Engine:
    """With `needs_plugins`, refuse to go on without those that the project file requires."""
    plugins = plugins or catalog()
    if needs_plugins and cli.project:
        cli.project.check_plugins(plugins)
    store = open_state(cli)
    store.migrates = migrates
    engine = stoker.Engine(
        store,
        catalog=plugins,
        settings=settings(cli),
        limits=limits(cli),
        namespace=os.environ.get("STOKER_NAMESPACE") or "default",
        actor=os.environ.get("STOKER_ACTOR") or _user(),
        message=cli.message or "",
        commit="" if cli.message is None else _commit(cli),
        resume=resume or False,  # only `serve` resumes stacks that were not named
        **cli.engine_options,
    )
    if not resume:  # to a server, Ctrl-C is a shutdown
        engine._on_request, engine._starts_sinks = cli.run_ids.append, False
    return engine


def open_state(cli: Invocation) -> stoker.SQLiteStore | stoker.PostgresStore:
    store = open_store(_state(cli), keys_from_env())
    store.on_create = lambda: cli.print_stderr([clean(f"started a new state: {store.location}")])
    return store


def _state(cli: Invocation) -> str:
    named = cli.state or os.environ.get("STOKER_STATE") or (cli.project and cli.project.state)
    if not named:
        home = cli.project.folder if cli.project else Path.cwd()
        cli.state = named = str(found := default_state(cli.template, home))
        if cli.template and found.parent.parent != home:
            cli.print_stderr([clean(f"using the state {os.path.relpath(found)}")])
    return named


def check_safe_to_overwrite(cli: Invocation, file: str) -> None:
    """Refuse an output file that is the ledger or its key file, so a slip cannot destroy them."""
    state = os.path.realpath(os.path.expanduser(_state(cli)))  # noqa: PTH111
    protected_files = {state + suffix: "the state" for suffix in ("", "-wal", "-shm")}
    if keys := os.environ.get("STOKER_KEY_FILE"):
        protected_files[os.path.realpath(os.path.expanduser(keys))] = "the state's keys"  # noqa: PTH111
    if what := protected_files.get(os.path.realpath(file)):
        raise Rejected(f"cannot write {file}: it holds {what}")


def open_store(state: str, keys: Sequence[str] = ()) -> stoker.SQLiteStore | stoker.PostgresStore:
    if state.startswith(("postgresql://", "postgres://")):
        return stoker.PostgresStore(state, keys=keys)
    # Only the scheme is repeated, since the rest of a URL may hold a password.
    if url := re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", state):
        raise Rejected(
            f"the state cannot be kept at a {url[0]} URL; give a file or a postgresql:// URL"
        )
    return stoker.SQLiteStore(os.path.expanduser(state), keys=keys)  # noqa: PTH111


def catalog(cli: Invocation | None = None) -> Catalog:
    """Return the catalog with `Local::*` on, because whoever runs the command owns the machine."""
    plugins = Catalog(host_access=True, **plugins_from_env())
    return plugins.with_settings(settings(cli)) if cli else plugins


def settings(cli: Invocation) -> dict[str, dict[str, str]]:
    """Return the plugins' settings by section: from variables, the project file, and then flags."""
    sections = settings_from_env()
    if cli.stack and cli.project and (cloud := cli.project.get(cli.stack, "cloud")):
        sections.setdefault("openstack", {})["cloud"] = cloud
    for name, value in cli.settings.items():
        section, _, key = name.partition(".")
        sections.setdefault(section, {})[key] = value
    return sections


def limits(cli: Invocation) -> Limits:
    return limits_from_env(cli.limits)


def _commit(cli: Invocation) -> str:
    folder = Path(cli.template).parent if cli.template else Path.cwd()
    return os.environ.get("STOKER_COMMIT") or git_commit(folder if folder.is_dir() else Path.cwd())


def _user() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return str(os.getuid())
