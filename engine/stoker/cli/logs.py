"""Prints what the engine and the plugins log as the command's own warnings and errors."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Iterator

from stoker.cli.invocation import Invocation
from stoker.render.text import labelled


class _StderrHandler(logging.Handler):
    def __init__(self, cli: Invocation) -> None:
        super().__init__(logging.WARNING)
        self._cli = cli

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if os.environ.get("STOKER_DEBUG"):
            message = self.format(record)
        elif record.exc_info and record.exc_info[0]:  # its text might hold a secret
            message += f": {record.exc_info[0].__name__} (STOKER_DEBUG=1 shows where)"
        self._cli.print_stderr(
            labelled("error" if record.levelno >= logging.ERROR else "warning", message)
        )


@contextlib.contextmanager
def to_stderr(cli: Invocation) -> Iterator[None]:
    """Send log records to stderr. Python's default would print tracebacks and unescaped text."""
    handler = _StderrHandler(cli)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
