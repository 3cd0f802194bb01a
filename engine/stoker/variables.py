"""What the `STOKER_*` variables say. An engine reads none of them unless its host passes these."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from stoker.errors import Rejected
from stoker.plugin import did_you_mean, read_text
from stoker.template.limits import Limits

_LARGEST_KEY_FILE = 2**20
_UNITS = {None: 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


class PluginChoice(TypedDict):
    prefer: list[str]
    disable: list[str]


def keys_from_env() -> list[str]:
    """A store's `keys`, from the file in `STOKER_KEY_FILE`: one to a line, newest first."""
    if not (name := os.environ.get("STOKER_KEY_FILE")):
        return []
    try:
        keys = read_text(Path(os.path.expanduser(name)), _LARGEST_KEY_FILE).split()  # noqa: PTH111
    except OSError as error:
        # Not by name: a key itself may have been put in the variable.
        raise Rejected(f"cannot read the file in STOKER_KEY_FILE: {error.strerror}") from None
    if not keys:
        raise Rejected("the file in STOKER_KEY_FILE is empty; `stoker state new-key` makes a key")
    return keys


def settings_from_env() -> dict[str, dict[str, str]]:
    """An engine's `settings`, from each `STOKER_<SECTION>__<KEY>`."""
    sections: dict[str, dict[str, str]] = {}
    for name, value in os.environ.items():
        if variable := re.fullmatch(r"STOKER_(.+?)__(.+)", name):
            sections.setdefault(variable[1].lower(), {})[variable[2].lower()] = value
    return sections


def plugins_from_env() -> PluginChoice:
    """A catalog's `prefer` and `disable`, from `STOKER_PREFER` and `STOKER_DISABLE`."""
    prefer, disable = (
        os.environ.get(name, "").replace(",", " ").split()
        for name in ("STOKER_PREFER", "STOKER_DISABLE")
    )
    return {"prefer": prefer, "disable": disable}


def limits_from_env(flags: Mapping[str, str] | None = None) -> Limits:
    """The defaults, then each `STOKER_LIMIT_<NAME>`, then the values of any `--limit` flags."""
    given = {
        name.removeprefix("STOKER_LIMIT_").lower(): (name, value)
        for name, value in os.environ.items()
        if name.startswith("STOKER_LIMIT_")
    }
    given |= {name.replace("-", "_"): ("--limit", value) for name, value in (flags or {}).items()}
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
