"""Reads `stoker.toml`, which gives each stack of a project what its flags otherwise would."""

from __future__ import annotations

import glob  # unlike pathlib's, it never raises
import os
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker.catalog.catalog import Catalog, Unavailable
from stoker.cli.project import nearest
from stoker.converge.plan import is_elsewhere, split_path
from stoker.errors import Fault, InvalidInput, Location
from stoker.plugin.values import Json, did_you_mean

if TYPE_CHECKING:
    from stoker import Refactors
    from stoker.cli.toml_file import TomlFile

_TEXT, _LIST, _TABLE = "text", "a list of text", "a table of text"
_OF_PROJECT = {"state": _TEXT, "plugins": _LIST}
_OF_STACK = {
    "template": _TEXT,
    "environments": _LIST,
    "cloud": _TEXT,
    "secrets": _TABLE,
    "moves": _TABLE,
    "imports": _TABLE,
    "retain": _LIST,
}
_MOST_FAULTS = 10
_QUOTE = "put quotes around a name that has a dot"


def find_project() -> Project | None:
    """Read the nearest project file, from the current folder up to the root of its repository."""
    if (path := nearest(Path.cwd(), "stoker.toml", os.path.exists)) is None:
        return None
    from stoker.cli.toml_file import TomlFile

    return Project(path.parent, TomlFile(os.path.relpath(path)))


class Project:
    """A project file that has no mistake. Its paths are relative to its own folder."""

    def __init__(self, folder: Path, toml: TomlFile) -> None:
        self.folder, self.file, self._toml = folder, toml.name, toml
        self.stacks: Mapping[str, Mapping[str, Json]] = toml.data.get("stacks", {})
        faults = [*islice(self._faults(), _MOST_FAULTS)]
        if faults := faults or [*islice(self._faults_in_moves(), _MOST_FAULTS)]:
            raise InvalidInput(sorted(faults, key=lambda each: each.location.line))

    def _fault(self, message: str, hint: str, *keys: str) -> Fault:
        return Fault(message, Location(self.file, self._toml.line(keys), 1, ".".join(keys)), hint)

    def locate(self, stack: str, fault: Fault) -> Fault:
        """Give a fault with no line that of the secret or the refactor which it names, if any."""
        for key in () if fault.location.line else ("secrets", "moves", "imports", "retain"):
            entries = self.get(stack, key, ())
            for name in entries:
                names = (name, entries[name]) if key == "moves" else (name,)
                if any(f'"{each}"' in fault.message for each in names):
                    at = ("stacks", stack, key, name)[: 3 if key == "retain" else 4]
                    return self._fault(fault.message, fault.hint, *at)._replace(
                        warning=fault.warning
                    )
        return fault

    # Checking

    def _faults(self) -> Iterator[Fault]:
        top = {key: each for key, each in self._toml.data.items() if key != "stacks"}
        yield from self._faults_in(top, _OF_PROJECT, ["stacks"])
        if not isinstance(self.stacks, dict):
            yield self._fault("it must be a table", "write [stacks.NAME] for each stack", "stacks")
            return
        for name, stack in self.stacks.items():
            at = "stacks", name
            if not isinstance(stack, dict):
                yield self._fault("a stack must be a table", "put it under [stacks.NAME]", *at)
            elif faults := [*islice(self._faults_in(stack, _OF_STACK, [], *at), _MOST_FAULTS)]:
                yield from faults
            elif "template" not in stack:
                yield self._fault("it has no template", 'add template = "FILE"', *at)
            else:
                for key, variable in stack.get("secrets", {}).items():
                    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
                        hint = "name the variable that holds the secret, with no $"
                        yield self._fault("it is no variable's name", hint, *at, "secrets", key)

    def _faults_in(
        self, table: Mapping[str, Json], kinds: Mapping[str, str], others: list[str], *at: str
    ) -> Iterator[Fault]:
        for key, value in table.items():
            if key not in kinds:
                hint = did_you_mean(key, [*kinds, *others]) or _where_it_goes(key, value, kinds)
                yield self._fault(f'there is no setting "{key}"', hint, *at, key)
            elif not _fits(value, kinds[key]):
                hint = _QUOTE if kinds[key] == _TABLE and isinstance(value, dict) else ""
                yield self._fault(f"it must be {kinds[key]}, and not empty text", hint, *at, key)

    def _faults_in_moves(self) -> Iterator[Fault]:
        for name, stack in self.stacks.items():
            for old, new in stack.get("moves", {}).items():
                at = "stacks", name, "moves", old
                for stack_name, path in map(split_path, filter(is_elsewhere, (old, new))):
                    if not path or stack_name == name or is_elsewhere(old) == is_elsewhere(new):
                        hint = "one side is a path in this stack, and the other /STACK/PATH"
                        yield self._fault("it is no move between two stacks", hint, *at)
                        break
                    if stack_name not in self.stacks:
                        hint = did_you_mean(stack_name, self.stacks)
                        yield self._fault(f'there is no stack "{stack_name}" here', hint, *at)

    def check_plugins(self, catalog: Catalog) -> None:
        """Refuse to go on without a required plugin, which may hold a policy."""
        written = self._toml.data.get("plugins", ())
        if faults := [fault for each in written if (fault := self._lacking(each, catalog))]:
            raise InvalidInput(faults)

    def _lacking(self, written: str, catalog: Catalog) -> Fault | None:
        from packaging.requirements import InvalidRequirement, Requirement

        try:
            wanted = Requirement(written)
            if wanted.url or wanted.extras or wanted.marker:
                raise InvalidRequirement
            version = catalog.version_of(wanted.name)
        except InvalidRequirement:
            hint = "give a name and any versions, as in stoker-postgres>=1.2"
            return self._fault("a plugin is not written as it should be", hint, "plugins")
        except Unavailable as error:
            return self._fault(f"{wanted.name} is required, but {error}", error.hint, "plugins")
        if wanted.specifier and not wanted.specifier.contains(version or "0", prereleases=True):
            message = f"{wanted} is required, but its version is {version}"
            return self._fault(message, "install one that fits", "plugins")
        return None

    # Reading

    @property
    def state(self) -> str:
        written: str = self._toml.data.get("state", "")
        return written and self._path(os.path.expanduser(written))  # noqa: PTH111

    def _path(self, written: str) -> str:
        return written if "://" in written else os.path.relpath(self.folder / written)

    def get(self, stack: str, key: str, default: Any = None) -> Any:
        return self.stacks.get(stack, {}).get(key, default)

    def files(self, stack: str, key: str) -> tuple[str, ...]:
        """Return a stack's template or environments, as paths from the current folder."""
        written = self.get(stack, key, [])
        paths = tuple(map(self._path, [written] if isinstance(written, str) else written))
        for path in map(Path, (each for each in paths if "://" not in each)):
            if not os.path.isfile(path):  # noqa: PTH113 (it never raises)
                hint = did_you_mean(path.name, glob.glob("*", root_dir=path.parent))  # noqa: PTH207
                hint = hint or "a path here starts from the folder of this file"
                fault = self._fault(f"there is no file {path}", hint, "stacks", stack, key)
                raise InvalidInput([fault])
        return paths

    def check_not_anothers(self, stack: str, file: str) -> None:
        """Refuse a file that a flag gives, if only other stacks have it."""
        owners = [
            name
            for name, each in self.stacks.items()
            for own in (each["template"], *each.get("environments", ()))
            if os.path.realpath(self._path(own)) == os.path.realpath(file)
        ]
        if owners and stack not in owners:
            message = f'{file} is a file of "{owners[0]}", and not of "{stack}"'
            raise InvalidInput([self._fault(message, "if it is meant, add it", "stacks", stack)])

    def secrets(self, stack: str, given: Collection[str]) -> dict[str, str]:
        """Return the values of a stack's secret parameters, except those that flags give."""
        found, faults = {}, []
        for name, variable in self.get(stack, "secrets", {}).items():
            if name in given:
                continue
            found[name] = os.environ.get(variable, "")
            if not found[name].strip():  # as when a pipeline withholds its secrets
                message = f"the variable {variable} is not set, or is empty"
                hint = "set it, or give the parameter with --parameter-file"
                faults.append(self._fault(message, hint, "stacks", stack, "secrets", name))
        if faults:
            raise InvalidInput(faults)
        return found

    def refactors(self, stack: str) -> Refactors:
        """Return a stack's refactors. A move between two stacks may be written under either."""
        moves = dict(self.get(stack, "moves", {}))
        for other in self.stacks.keys() - {stack}:
            for old, new in self.get(other, "moves", {}).items():
                if is_elsewhere(old) and split_path(old)[0] == stack:
                    moves[split_path(old)[1]] = f"/{other}/{new}"
                elif is_elsewhere(new) and split_path(new)[0] == stack:
                    moves[f"/{other}/{old}"] = split_path(new)[1]
        imports, retain = self.get(stack, "imports", {}), self.get(stack, "retain", ())
        return {"moves": dict(sorted(moves.items())), "imports": imports, "retain": retain}


def _fits(value: Json, kind: str) -> bool:
    if kind == _TEXT:
        return isinstance(value, str) and bool(value) and "\0" not in value
    if kind == _TABLE:
        return isinstance(value, dict) and _fits([*value.values()], _LIST)
    return isinstance(value, list) and all(_fits(each, _TEXT) for each in value)


def _where_it_goes(key: str, value: Json, kinds: Mapping[str, str]) -> str:
    if key in _OF_PROJECT:
        return "it goes at the top, before any [table]"
    if key in _OF_STACK:
        return "it goes under [stacks.NAME]"
    is_dotted = kinds is _OF_STACK and isinstance(value, dict) and "template" in value
    return _QUOTE if is_dotted else f"the settings here are {', '.join(kinds)}"
