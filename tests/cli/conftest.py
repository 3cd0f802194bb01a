import contextlib
import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from stoker.cli.root import stoker as root

OUTPUT_VARIABLES = ("NO_COLOR", "COLUMNS", "LINES", "PYTHONUNBUFFERED")


class Command:
    """Runs `stoker` in this process, and holds it to the exit code that the test expects."""

    def __call__(self, line, code=0, **how):
        words = shlex.split(line) if isinstance(line, str) else line
        result = CliRunner().invoke(root, words, prog_name="stoker", catch_exceptions=False, **how)
        assert result.exit_code == code, result.output
        return result

    def json(self, line, code=0, **how):
        return json.loads(self(f"{line} --json", code, **how).stdout)

    def refusal(self, line, **how):
        result = self(line, 2, **how)
        assert result.stdout == ""
        return result.stderr


@pytest.fixture
def stoker(tmp_path, monkeypatch):
    """The command, in an empty directory, with none of the caller's settings."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("STOKER_", "OS_")) or name in OUTPUT_VARIABLES:
            monkeypatch.delenv(name)
    monkeypatch.setenv("STOKER_DEBUG", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("os.ctermid", lambda: "no-terminal")  # or it would ask whoever runs pytest
    return Command()


@pytest.fixture
def at_terminal(stoker, monkeypatch):
    """Somebody is there to be asked; their answer is the runner's input."""
    terminal = lambda cli: contextlib.nullcontext((sys.stdin, sys.stderr))  # noqa: E731
    monkeypatch.setattr("stoker.cli.invocation.Invocation.terminal", terminal)


@pytest.fixture
def docs():
    return Path(__file__).parents[2] / "docs"
