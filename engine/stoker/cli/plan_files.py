"""Reads and writes the files that hold saved plans."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from stoker.cli import setup
from stoker.cli.invocation import Invocation
from stoker.converge.plan import Plan, plain
from stoker.errors import Rejected
from stoker.plugin.files import check_size, decode, read_bytes


def read_plan(cli: Invocation, path: str, stack: str = "") -> Plan:
    limits = setup.limits(cli)
    try:
        content = read_bytes(Path(path), limits.saved_size, limits.past("saved_size"))
    except OSError as error:
        raise Rejected(f"cannot read {path}: {error.strerror}") from None
    try:
        saved = Plan.from_json(json.loads(decode(content)))
    except (OSError, ValueError, RecursionError):
        raise Rejected(f"{path} is not a saved plan (save one with `stoker plan --out`)") from None
    if stack not in ("", saved.stack, saved.stack_id):
        raise Rejected(f'{path} is a plan for the stack "{saved.stack}", not for "{stack}"')
    return saved


def write_plan(cli: Invocation, path: str, made: Plan) -> None:
    target, limits = Path(path), setup.limits(cli)
    if target.exists() and not target.is_file():
        raise Rejected(f"cannot write {path}: it is not a file")
    try:
        # Only its owner can read the temporary file, so the plan is private even if it replaces a
        # file that was not.
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".plan-")
        try:
            with os.fdopen(descriptor, "w") as file:
                size = 0
                for piece in json_pieces(made):
                    check_size(
                        size := size + len(piece), limits.saved_size, limits.past("saved_size")
                    )
                    file.write(piece)
            Path(draft).replace(target)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise Rejected(f"cannot write {path}: {error.strerror}") from None


def json_pieces(made: Plan) -> Iterator[str]:
    """Yield a plan's JSON a step at a time, since the whole may be far larger than the plan."""
    rest = replace(made, steps=()).to_json()
    del rest["steps"]
    yield json.dumps(rest).removesuffix("}") + ', "steps": ['
    for position, step in enumerate(made.steps):
        yield (", " if position else "") + json.dumps(plain(step))
    yield "]}\n"
