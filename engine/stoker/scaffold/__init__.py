"""Writes the package that a new plugin starts from.

`write_plugin` fills in the templates under `files`, which mirror the layout of that package.
"""

from __future__ import annotations

import re
import shutil
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import NamedTuple

from stoker.errors import Rejected

__all__ = ["NewPlugin", "write_plugin"]

_NAME = re.compile(r"(?=.{1,30}$)[a-z][a-z0-9]*(-[a-z0-9]+)*")
_FILES = Path(__file__).with_name("files")


class NewPlugin(NamedTuple):
    folder: str
    type: str
    files: list[str]


def write_plugin(name: str, parent: str | Path = ".") -> NewPlugin:
    """Make the folder `stoker-NAME`, whole or not at all. Raises `Rejected`."""
    name = name.removeprefix("stoker-")
    if not _NAME.fullmatch(name):
        raise Rejected(
            f"{name!r} cannot be a plugin's name; use up to 30 lower-case letters, digits and "
            "single hyphens, starting with a letter, as in acme or my-cloud"
        )
    section = name.replace("-", "_")
    words = {
        "name": name,
        "section": section,
        "SECTION": section.upper(),
        "package": f"stoker_{section}",
        "Title": "".join(map(str.capitalize, name.split("-"))),
    }
    if find_spec(words["package"]):
        raise Rejected(f"the package {words['package']} is installed already; choose another name")
    texts = {
        _destination(source, words["package"]): Template(source.read_text()).substitute(words)
        for source in sorted(_FILES.rglob("*.in"))
    }
    folder = Path(parent, f"stoker-{name}")
    try:
        _write(folder, texts)
    except FileExistsError:
        raise Rejected(f"{folder} exists already; move it away, or choose another name") from None
    except OSError as error:
        raise Rejected(f"cannot write {folder}: {error.strerror}") from None
    return NewPlugin(str(folder), f"{words['Title']}::Widget", list(texts))


def _destination(source: Path, package: str) -> str:
    path = source.relative_to(_FILES).with_suffix("").as_posix()
    return path.replace("/package/", f"/{package}/").replace("dot-", ".")


def _write(folder: Path, texts: dict[str, str]) -> None:
    folder.mkdir()
    try:
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
