"""Finds the project that the command is run in, with its state and its git commit."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from stoker.errors import Rejected

_FOLDER, _FILE = ".stoker", "state.db"
_FOLDERS_SEARCHED = 5_000


def project_root() -> Path:
    """The git repository that holds the current folder, or else that folder."""
    here = Path.cwd()
    top = _upwards(here)[-1]
    return top if (top / ".git").exists() else here


def git_commit(folder: Path) -> str:
    """The commit of a folder's repository, with `-dirty` if a file has changed since, or none."""
    if not os.path.exists(_upwards(folder.absolute())[-1] / ".git"):  # noqa: PTH110
        return ""
    import subprocess

    words = ["git", "describe", "--always", "--dirty", "--abbrev=64", "--exclude=*"]
    try:
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.strip()


def default_state(template: str | None, home: Path) -> Path:
    """The state in the nearest `.stoker` folder, from the current one upwards.

    Where there is none, it is the path of a new state in `home`. Raises `Rejected` if a state
    elsewhere in the project might be the one that is meant. That one is not used unasked, since a
    sibling folder may hold another stage's stacks under the same names.
    """
    if found := _nearest_state(Path.cwd()):
        return found
    root, beside_template = project_root(), None
    if template:
        folder = Path(os.path.abspath(template)).parent  # noqa: PTH100 (it drops "..")
        root, beside_template = folder if folder in root.parents else root, _nearest_state(folder)
    if other := beside_template or next(_states_below(root), None):
        raise Rejected(
            f"there is no state for this folder, but there is one at {os.path.relpath(other)}; "
            f"name it with --state, or run `mkdir {_FOLDER}` to give this folder a state of its own"
        )
    return home / _FOLDER / _FILE


def _upwards(start: Path) -> list[Path]:
    """Return a folder and its parents, as far as the root of its git repository."""
    folders = []
    for folder in (start, *start.parents):
        folders.append(folder)
        if os.path.exists(folder / ".git"):  # noqa: PTH110 (it never raises)
            break
    return folders


def _nearest_state(start: Path) -> Path | None:
    found = nearest(start, _FOLDER, os.path.isdir)
    return found and found / _FILE


def nearest(start: Path, name: str, fits: Callable[[Path], bool]) -> Path | None:
    """Find the project's file or folder of a name, from one folder upwards."""
    for folder in _upwards(start):
        if folder != start and str(folder) == os.environ.get("HOME"):
            return None  # the home folder holds many projects, but is not one itself
        if not fits(found := folder / name):
            continue
        # Another user could make /tmp/.stoker, and would get the secrets of every project below it.
        if folder == start or found.stat().st_uid in (os.geteuid(), start.stat().st_uid):
            return found
    return None


def _states_below(root: Path) -> Iterator[Path]:
    """The states in a project's folders, shallowest first. Another repository is left out."""
    pending = deque([root])
    for _ in range(_FOLDERS_SEARCHED):
        if not pending:
            return
        folder = pending.popleft()
        try:
            with os.scandir(folder) as entries:
                is_folder = {each.name: each.is_dir(follow_symlinks=False) for each in entries}
        except OSError:
            continue
        if folder != root and is_folder.keys() & {".git", "pyvenv.cfg"}:
            continue
        if _FOLDER in is_folder and os.path.exists(folder / _FOLDER / _FILE):  # noqa: PTH110
            yield folder / _FOLDER / _FILE
        inner = (name for name in sorted(is_folder) if is_folder[name] and name[0] != ".")
        pending += (folder / name for name in inner if name != "node_modules")
