"""Makes the server's authenticator from `--token-file` or `--keystone`."""

from __future__ import annotations

import contextlib
import os
import stat
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stoker.cli import setup
from stoker.cli.invocation import Invocation
from stoker.errors import Rejected
from stoker.plugin import read_text

if TYPE_CHECKING:
    from stoker.api import Authenticator

_LARGEST = 16 * 2**20


def make_authenticator(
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
        auth = StaticTokens(_read_tokens(read_text(Path(token_file), _LARGEST)))
    except OSError as error:
        raise Rejected(f"cannot read {token_file}: {error.strerror}") from None
    except ValueError as error:
        raise Rejected(f"{token_file}: {error}") from None
    _make_private(cli, Path(token_file))
    return auth


def _make_private(cli: Invocation, file: Path) -> None:
    """Make a token file private, or refuse it. Another user's file may be readable by its group."""
    status = file.stat()
    mode, is_own = stat.S_IMODE(status.st_mode), status.st_uid == os.geteuid()
    if not stat.S_ISREG(status.st_mode) or not mode & (0o066 if is_own else 0o026):
        return
    if is_own and not mode & stat.S_IWOTH:  # if all can write it, a token may have been added
        with contextlib.suppress(OSError):
            file.chmod(mode & 0o700)
            message = f"{file} had mode {mode:04o}, and is now private"
            cli.print_stderr([f"{message}; change its tokens if another user may have read them"])
            return
    raise Rejected(f"{file} has mode {mode:04o}, which opens it to other users; give it mode 0600")


def _read_tokens(text: str) -> dict[str, str]:
    """Parse a token file. No error quotes a line, because the line may hold a token."""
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
