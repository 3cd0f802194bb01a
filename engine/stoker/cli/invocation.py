"""What one use of the command was told by its shared flags, and how it answers."""

from __future__ import annotations

import contextlib
import enum
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TextIO

import click

if TYPE_CHECKING:
    from stoker.template.source import Source


class Exit(enum.IntEnum):
    """The command's exit codes."""

    DONE = 0
    FAILED = 1
    REFUSED = 2
    CHANGES = 3
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class Invocation:
    """Every verb's first argument."""

    def __init__(self) -> None:
        self.state: str | None = None
        self.json = False
        self.quiet = False
        self.settings: dict[str, str] = {}
        """By `SECTION.KEY`."""
        self.limits: dict[str, str] = {}
        self.engine_options: dict[str, Any] = {}
        """Keywords for the engine."""

        self.source: Source | None = None
        """The files that were loaded, which faults point into."""
        self.started = False
        """A run has begun, so an error can no longer say that nothing changed."""
        self.drain: Callable[[], object] | None = None
        """What the next Ctrl-C calls. With none, it ends the process."""
        self.run_ids: list[str] = []
        """The runs that this command has taken on, which Ctrl-C stops."""
        self.template: str | None = None
        """The root template's path, near which the project's state may be."""

    @contextlib.contextmanager
    def terminal(self) -> Iterator[tuple[TextIO, TextIO] | None]:
        """Where a person's answer is read and their question is written; None with nobody there."""
        if is_terminal(sys.stdin) and is_terminal(sys.stderr):
            yield sys.stdin, sys.stderr
            return
        with contextlib.ExitStack() as files:
            try:
                answers = files.enter_context(open(os.ctermid(), errors="replace"))  # noqa: PTH123
                questions = files.enter_context(open(os.ctermid(), "w", errors="replace"))  # noqa: PTH123
            except OSError:
                yield None
            else:
                yield answers, questions

    def answer(self, data: object, lines: Iterable[str]) -> None:
        """Print the verb's result: the data under `--json`, and otherwise the lines."""
        if self.json:
            self.print_json(data)
        else:
            self.print(lines)

    def print(self, lines: Iterable[str]) -> None:
        echo(lines, sys.stdout)

    def print_json(self, data: object, *, one_line: bool = False) -> None:
        import json

        from stoker.converge.plan import plain

        indent = 2 if is_terminal(sys.stdout) and not one_line else None
        click.echo(json.dumps(plain(data), indent=indent))

    def print_stderr(self, lines: Iterable[str]) -> None:
        """Write to stderr. A reader who has gone is no reason to stop a run."""
        with contextlib.suppress(OSError):
            echo(lines, sys.stderr)


def is_terminal(stream: TextIO | None) -> bool:
    """A standard stream is None where the caller has closed it."""
    return stream is not None and stream.isatty()


def echo(lines: Iterable[str], stream: TextIO | None) -> None:
    no_colour = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    if stream and (batch := list(lines)):
        click.echo("\n".join(batch), stream, color=False if no_colour else None)
