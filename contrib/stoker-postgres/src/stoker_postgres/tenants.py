"""Keeps a tenant from logging in with what libpq would find in the host's process."""

import os
import pwd
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import pq
from stoker.plugin import Refused

_NO_FILE = "/nonexistent/stoker"
# libpq takes each of these from a variable or the home folder, unless the parameter is given.
_NOTHING_INHERITED = {
    **dict.fromkeys(("host", "hostaddr", "port", "dbname", "password"), ""),
    **dict.fromkeys(("passfile", "sslcert", "sslkey"), _NO_FILE),
    "gssencmode": "disable",
}


def refuse_host_files(parameters: Mapping[str, str]) -> None:
    """Check a URL from a tenant's settings. A `Server` that the host makes may name such files."""
    for name in ("passfile", "sslcert", "sslkey"):
        if name in parameters:
            raise Refused(
                f'a tenant\'s postgres.url cannot have "{name}", which reads credentials from the '
                "host's files; give it a Server among its clients"
            )


def isolated(parameters: Mapping[str, str]) -> dict[str, str]:
    """The parameters, with all else that could prove an identity turned off."""
    if "service" in parameters or not parameters.get("user"):
        raise Refused("a tenant's PostgreSQL URL must name its user, and cannot name a service")
    given = _NOTHING_INHERITED | {name: each for name, each in parameters.items() if each}
    if pq.version() >= 160000:  # Kerberos would use the process's ticket
        given.setdefault("require_auth", "!gss,!sspi")
    return given


def is_login_of_process(raw: psycopg.Connection[Any]) -> bool:
    """Whether the server may have let a connection in for its system user, as `peer` does."""
    with suppress(KeyError):  # a container's user often has no name
        return not raw.pgconn.used_password and raw.info.user == pwd.getpwuid(os.geteuid()).pw_name
    return False
