"""From flags and environment variables to an engine."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import stoker
from stoker.errors import Rejected
from stoker.plugin import did_you_mean
from stoker.plugin.catalog import Catalog
from stoker.template.limits import Limits

if TYPE_CHECKING:
    from stoker.cli.invocation import Invocation

_DEFAULT_STATE = ".stoker/state.db"
_UNITS = {None: 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def open_engine(
    cli: Invocation,
    *,
    plugins: Catalog | None = None,
    resume: Callable[[str], stoker.Tenant] | None = None,
) -> stoker.Engine:
    return stoker.Engine(
        open_state(cli),
        catalog=plugins or catalog(),
        settings=settings(cli),
        limits=limits(cli),
        actor=_actor(),
        resume=resume or False,  # but for `serve`, a command works only on the stack that it names
        **cli.tuning,
    )


def open_state(cli: Invocation) -> stoker.SQLiteStore | stoker.PostgresStore:
    return open_store(cli.state or os.environ.get("STOKER_STATE") or _DEFAULT_STATE, _keys())


def open_store(state: str, keys: Sequence[str] = ()) -> stoker.SQLiteStore | stoker.PostgresStore:
    if state.startswith(("postgresql://", "postgres://")):
        return stoker.PostgresStore(state, keys=keys)
    # Only the scheme is repeated, since the rest of a URL may hold a password.
    if url := re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", state):
        raise Rejected(
            f"the state cannot be kept at a {url[0]} URL; give a file or a postgresql:// URL"
        )
    return stoker.SQLiteStore(os.path.expanduser(state), keys=keys)  # noqa: PTH111


def _keys() -> list[str]:
    """One to a line, newest first."""
    if not (name := os.environ.get("STOKER_KEY_FILE")):
        return []
    try:
        keys = Path(name).expanduser().read_text("utf-8-sig", "replace").split()
    except OSError as error:
        # Not by name: a key itself may have been put in the variable.
        raise Rejected(f"cannot read the file in STOKER_KEY_FILE: {error.strerror}") from None
    if not keys:
        raise Rejected("the file in STOKER_KEY_FILE is empty; `stoker state new-key` makes a key")
    return keys


def catalog() -> Catalog:
    """Whoever runs the command owns the machine, so the types that act on it are on."""
    return Catalog(host_access=True)


def settings(cli: Invocation) -> dict[str, dict[str, str]]:
    """For each plugin's section, its keys. A flag wins over a variable."""
    sections: dict[str, dict[str, str]] = {}
    for name, value in os.environ.items():
        if variable := re.fullmatch(r"STOKER_(.+?)__(.+)", name):
            sections.setdefault(variable[1].lower(), {})[variable[2].lower()] = value
    for name, value in cli.settings.items():
        section, _, key = name.partition(".")
        sections.setdefault(section, {})[key] = value
    return sections


def limits(cli: Invocation) -> Limits:
    """The defaults, then the variables, then the flags."""
    given = {
        name.removeprefix("STOKER_LIMIT_").lower(): (name, value)
        for name, value in os.environ.items()
        if name.startswith("STOKER_LIMIT_")
    }
    given |= {name.replace("-", "_"): ("--limit", value) for name, value in cli.limits.items()}
    known = [field.name for field in dataclasses.fields(Limits)]
    values = {}
    for name, (origin, value) in given.items():
        if name not in known:
            hint = did_you_mean(name, known) or f"the limits are {', '.join(known)}"
            raise Rejected(f'{origin}: there is no limit "{name}" ({hint})')
        if not (amount := re.fullmatch(r"([0-9]{1,15})([KMG]iB)?", value)):
            raise Rejected(f'{origin}: the limit "{name}" takes a number, such as 500 or 32MiB')
        values[name] = int(amount[1]) * _UNITS[amount[2]]
    try:
        return Limits(**values)
    except ValueError as error:
        raise Rejected(str(error)) from None


def _actor() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return str(os.getuid())
