"""Turns an exception into a message and an exit code."""

from __future__ import annotations

import contextlib
import os

import click

from stoker.cli.invocation import Exit, Invocation
from stoker.cli.render import faults
from stoker.errors import Interrupted, InvalidInput, Rejected, StokerError, StoreError
from stoker.render.text import count, labelled

# A script sees the same few kinds, whichever subclass was raised.
_KINDS = {"InvalidInput", "Missing", "StalePlan", "Conflict", "Rejected", "StoreError"}


def report(cli: Invocation, error: BaseException) -> Exit:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, click.exceptions.NoArgsIsHelpError) and not cli.json:
        cli.print_stderr([error.format_message()])
        return Exit.REFUSED

    kind, message, code = _classify(cli, error)
    data: dict[str, object] = {"kind": kind, "message": message}
    if isinstance(error, InvalidInput):
        given = list(error.faults)
        with contextlib.suppress(InvalidInput):  # the project file may be the very thing at fault
            if cli.source and cli.stack and cli.project:
                given = [cli.project.locate(cli.stack, each) for each in given]
        found = [faults.located(fault, cli.source) for fault in given]
        errors = [fault for fault in found if not fault.warning]
        data |= {"message": "\n".join(map(str, errors)), "faults": found}
        cli.print_stderr(faults.lines(given, cli.source))
        cli.print_stderr([f"{count(len(errors), 'error')}; nothing was changed"])
    else:
        cli.print_stderr(labelled("error", message))
    if isinstance(error, click.UsageError) and error.ctx:
        cli.print_stderr([f"see `{error.ctx.command_path} --help`"])
    if cli.json:
        with contextlib.suppress(OSError):  # stdout may be the very thing that failed
            cli.print_json({"error": data})
    return code


def _classify(cli: Invocation, error: BaseException) -> tuple[str, str, Exit]:
    kind = next((cls.__name__ for cls in type(error).__mro__ if cls.__name__ in _KINDS), "Failed")
    match error:
        case click.ClickException():
            return "Usage", error.format_message(), Exit.REFUSED
        case click.Abort():
            return "Interrupted", "interrupted", Exit.INTERRUPTED
        case Interrupted():
            return "Interrupted", str(error), Exit.INTERRUPTED
        case Rejected():
            return kind, str(error), Exit.REFUSED
        case StoreError():
            return kind, str(error), Exit.FAILED if cli.started else Exit.REFUSED
        case StokerError() | OSError():
            return kind, str(error), Exit.FAILED
    if os.environ.get("STOKER_DEBUG"):
        raise error
    message = f"a fault in stoker itself: {error!r} (STOKER_DEBUG=1 shows where)"
    return "Internal", message, Exit.FAILED
