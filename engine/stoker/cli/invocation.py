"""One use of the command: the values of its shared flags, and the ways to print its result."""

from __future__ import annotations

import contextlib
import enum
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TextIO

import click

if TYPE_CHECKING:
    from stoker.cli.project_file import Project
    from stoker.template.source import Source


class Exit(enum.IntEnum):
    """The command's exit codes."""

    DONE = 0
    FAILED = 1
    REFUSED = 2
    CHANGES = 3
    UNKNOWN = 4
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class Invocation:
    """The state of one use of the command. It is every verb's first argument."""

    def __init__(self) -> None:
        self.state: str | None = None
        self.json = False
        self.quiet = False
        self.settings: dict[str, str] = {}
        """The plugins' settings from the command line, by `SECTION.KEY`."""
        self.limits: dict[str, str] = {}
        self.engine_options: dict[str, Any] = {}
        """Keywords for the engine."""

        self.message: str | None = None
        """What to record with each request. It is None for a verb that makes no request."""

        self.stack = ""
        """The stack that the verb is about, whose cloud the project file may name."""
        self.source: Source | None = None
        """The files that were loaded, which faults point into."""
        self.started = False
        """Whether a run has begun, after which an error cannot say that nothing changed."""
        self.drain: Callable[[], object] | None = None
        """The function that the next Ctrl-C calls. If there is none, Ctrl-C ends the process."""
        self.run_ids: list[str] = []
        """The IDs of the runs that this command started or resumed, which Ctrl-C stops."""
        self.template: str | None = None
        """The root template's path. The project's state is also looked for near it."""

    @functools.cached_property
    def project(self) -> Project | None:
        from stoker.cli.project_file import find_project

        return find_project()

    @contextlib.contextmanager
    def terminal(self) -> Iterator[tuple[TextIO, TextIO] | None]:
        """Yield the streams for an answer and for its question, or None if there is no terminal."""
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
        """Write to stderr. Errors are ignored, because a closed pipe must not stop a run."""
        with contextlib.suppress(OSError):
            echo(lines, sys.stderr)


def is_terminal(stream: TextIO | None) -> bool:
    """Return whether a stream is a terminal. A standard stream is None if it was closed."""
    return stream is not None and stream.isatty()


def echo(lines: Iterable[str], stream: TextIO | None) -> None:
    no_colour = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    if stream and (batch := list(lines)):
        click.echo("\n".join(batch), stream, color=False if no_colour else None)
