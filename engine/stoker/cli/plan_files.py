"""Reads and writes the files that hold saved plans."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path

from stoker.converge.plan import Plan
from stoker.errors import Rejected


def read_plan(path: str, stack: str = "") -> Plan:
    try:
        saved = Plan.from_json(json.loads(Path(path).read_bytes()))
    except OSError as error:
        raise Rejected(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise Rejected(f"{path} is not a saved plan (save one with `stoker plan --out`)") from None
    if stack not in ("", saved.stack, saved.stack_id):
        raise Rejected(f'{path} is a plan for the stack "{saved.stack}", not for "{stack}"')
    return saved


def write_plan(path: str, made: Plan) -> None:
    target = Path(path)
    if target.exists() and not target.is_file():
        raise Rejected(f"cannot write {path}: it is not a file")
    try:
        # Only its owner can read the temporary file, so the plan is private even if it replaces a
        # file that was not.
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".plan-")
        try:
            with os.fdopen(descriptor, "w") as file:
                file.write(json.dumps(made.to_json()) + "\n")
            Path(draft).replace(target)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise Rejected(f"cannot write {path}: {error.strerror}") from None
