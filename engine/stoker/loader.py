"""Gathers a template, its environments and the files that they name.

This is the only place where a name in a template leads to a file or a URL being opened.
"""

import base64
import os
import re
import stat
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from stoker.errors import Fault, InvalidInput, Location
from stoker.plugin.files import check_size, decode, read_bytes
from stoker.plugin.values import Json, did_you_mean
from stoker.template import EvaluationError, Limits, Source
from stoker.template.dialects import DIALECTS
from stoker.template.document import Document
from stoker.template.source import TEMPLATE_SUFFIXES, is_remote, join, rebase

_MAY_REFER = re.compile(r"get_file|TemplateURL|\.yaml|\.template")
_DEFAULT_LIMITS = Limits()
_FETCH_SECONDS = 30
_PRIVATE_FOLDERS = frozenset((".git", ".stoker"))


def load(
    template: str | Path | None,
    environments: Sequence[str | Path] = (),
    *,
    allow_urls: bool = False,
    limits: Limits = _DEFAULT_LIMITS,
    folder: str | Path = ".",
    root: str | Path | Sequence[str | Path] = (),
) -> Source:
    """Read a request from paths, or with `allow_urls` from URLs too.

    Files are named relative to the template's folder, or, if it has none, to `folder`.
    Nothing outside that folder is read, but for what lies in `root`, which is one more folder or
    several. An environment, and the files in its folder, may also name what is in that folder.

    Raises `InvalidInput` if the template or an environment cannot be read. Any other file that
    cannot be is listed in `missing`, and is a fault only if the stack comes to use it.
    """
    if isinstance(environments, str | Path):
        raise TypeError("environments is a list")
    is_local = template is not None and not is_remote(str(template))
    if is_local and is_file(path := _local_path(str(template))):
        folder = path.parent
    roots = [_absolute(Path(folder)), *([root] if isinstance(root, str | Path) else root)]
    collector = _FileCollector(Path(folder), [_real(each) for each in roots], allow_urls, limits)
    main = None if template is None else collector.read_given(str(template), is_environment=False)
    names = tuple(collector.read_given(str(each), is_environment=True) for each in environments)
    if collector.faults:
        raise InvalidInput(collector.faults)
    collector.read_references()
    shown = "" if Path(folder) == Path() else str(folder)
    return Source(
        main,
        collector.texts,
        names,
        collector.missing,
        shown,
        collector.documents,
        in_base64=frozenset(collector.in_base64),
    )


class _Unreadable(Exception):
    """A file could not be read. The message says why."""


class _NotAllowed(_Unreadable):
    """A file is outside the folders that the file which names it may read."""


class _Reference(NamedTuple):
    """A file that a template or an environment names."""

    name: str
    is_template: bool


def _local_path(name: str) -> Path:
    if name.startswith("file:"):
        return Path(unquote(re.sub(r"^file:(//[^/]*)?", "", name)))
    return Path(name)


def is_file(path: Path) -> bool:
    """Whether a path names a file in a folder, which a pipe and `/dev/stdin` do not."""
    is_descriptor = re.fullmatch(r"/dev/stdin|/(dev|proc/self)/fd/\d+", str(path))
    return not is_descriptor and os.path.isfile(path)  # noqa: PTH113 (it never raises)


def _absolute(path: Path) -> Path:
    # Not `resolve`: ".." beside a link means what it does in a URL, as in Heat's client.
    return Path(os.path.normpath(path.absolute()))


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _confined(path: Path, roots: Sequence[Path]) -> Path:
    """A path with its links followed. Raises `_NotAllowed`, whether or not there is such a file."""
    try:
        real = _real(path)
    except ValueError:
        raise _Unreadable("that is not a file's name") from None
    containing_roots = [root for root in roots if real.is_relative_to(root)]
    if not containing_roots:
        reason = "is outside the folders that may be read"
    elif all(_is_private(real, root) for root in containing_roots):
        reason = "is kept private by the home folder, by git or by stoker"
    else:
        return real
    subject = "it" if real == _absolute(path) else "it leads through a link to a file that"
    raise _NotAllowed(f"{subject} {reason}; allow its folder with --root, or root= in stoker.load")


def _is_private(path: Path, root: Path) -> bool:
    """Whether the way from a root to a file leads through a place where credentials are kept."""
    home = _real(os.path.expanduser("~"))  # noqa: PTH111 (it never raises)
    for name in path.relative_to(root).parts:
        if name in _PRIVATE_FOLDERS or (root == home and name.startswith(".")):
            return True
        root /= name
    return False


class _FileCollector:
    """Reads the files of one request, following references and enforcing the limits."""

    def __init__(
        self, folder: Path, roots: Sequence[Path], allow_urls: bool, limits: Limits
    ) -> None:
        self._folder = _absolute(folder)
        self._roots = roots
        self._environment_folders: dict[str, Path] = {}
        self._not_allowed: dict[str, str] = {}
        self._allow_urls = allow_urls
        self._limits = limits
        self._limit = limits.file_size, limits.past("file_size")
        self._size = 0
        self._pending: deque[tuple[str, bool]] = deque()
        self.texts: dict[str, str] = {}
        self.missing: dict[str, str] = {}
        self.in_base64: set[str] = set()
        self.documents: dict[str, Document] = {}
        self.faults: list[Fault] = []

    def read_given(self, written: str, *, is_environment: bool) -> str:
        """Read a file that the user named, which unlike the others may be a pipe."""
        name, path = written, _local_path(written)
        try:
            if is_remote(written):
                content = self._fetch(written)
            elif is_file(path):
                name = os.fsencode(os.path.relpath(path, self._folder)).decode(errors="replace")
                content = self._open(_confined(path, [*self._roots, _real(path.parent)]))
                if is_environment:
                    self._environment_folders[name] = _real(path.parent)
            else:
                # A pipe is in no folder, and its number differs from one run to the next.
                name = f"<environment {len(self.texts)}>" if is_environment else "<template>"
                content = self._open(path)
                if not content.strip() and written != os.devnull:
                    raise _Unreadable("it is empty; did the command that writes it fail?")
            self._keep(name, _decode(content), is_environment)
        except _Unreadable as error:
            what = "environment" if is_environment else "template"
            self.faults.append(Fault(f"cannot read the {what}: {error}", Location(written)))
        return name

    def read_references(self) -> None:
        while self._pending:
            name, is_environment = self._pending.popleft()
            try:
                document = self.documents[name] = Document(name, self.texts[name], self._limits)
            except EvaluationError:
                continue  # whoever uses it reports why, along with every other fault
            finder = _in_environment if is_environment else _in_template
            roots = self._allowed_roots(name)
            for reference in finder(document.data, name):
                # What a fetched file asks for is not even noted, lest it spoil a local name.
                if is_remote(reference.name) or not is_remote(name):
                    self._collect(reference, roots)
        # What one file may not read, another may have.
        self.missing |= {k: why for k, why in self._not_allowed.items() if k not in self.texts}

    def _allowed_roots(self, name: str) -> Sequence[Path]:
        """The folders that a file may read from."""
        folders = self._environment_folders
        if name in folders:
            return [*self._roots, folders[name]]
        if not folders or is_remote(name):
            return self._roots
        path = _real(self._path(name))
        # A template gains nothing by lying below an environment's folder, or by being mapped to.
        if path.is_relative_to(self._roots[0]):
            return self._roots
        return [*self._roots, *(each for each in folders.values() if path.is_relative_to(each))]

    def _path(self, name: str) -> Path:
        """The file that a name means. Heat's client reads a name as a URL, with `%20` for a space.

        A file or a folder that has the name as it is written comes first.
        """
        if "%" not in name or name.startswith("file:"):
            return _absolute(self._folder / _local_path(name))
        path = self._folder
        for part in Path(name).parts:
            path = _absolute(path / (part if os.path.lexists(path / part) else unquote(part)))
        return path

    def _collect(self, reference: _Reference, roots: Sequence[Path]) -> None:
        name = reference.name
        if name in self.texts or name in self.missing:
            return
        if len(self.texts) + len(self.missing) + len(self._not_allowed) >= self._limits.files:
            raise InvalidInput([Fault(f"the number of files is {self._limits.past('files')}")])
        try:
            if is_remote(name):
                content = self._fetch(name)
            else:
                content = self._open(_confined(self._path(name), roots), regular=True)
            try:
                text = _decode(content)
            except _Unreadable:
                if reference.is_template:
                    raise
                text = base64.encodebytes(content).decode()  # as Heat's client sends it
                self.in_base64.add(name)
        except _NotAllowed as error:
            self._not_allowed[name] = str(error)
        except _Unreadable as error:
            self.missing[name] = str(error)
        else:
            self._keep(name, text, is_environment=False)

    def _keep(self, name: str, text: str, is_environment: bool) -> None:
        self._size += len(text)
        if self._size > self._limits.total_size:
            message = f"together, the files are {self._limits.past('total_size')} bytes"
            raise InvalidInput([Fault(message, Location(name))])
        self.texts[name] = text
        if _MAY_REFER.search(text) and (is_environment or any(key in text for key in DIALECTS)):
            self._pending.append((name, is_environment))

    def _open(self, path: Path, *, regular: bool = False) -> bytes:
        try:
            if regular and not stat.S_ISREG(path.stat().st_mode):
                raise _Unreadable("it is not a regular file")
            return read_bytes(path, *self._limit)
        except FileNotFoundError:
            raise _Unreadable(
                "; ".join(filter(None, ["there is no such file", _suggest_file(path)]))
            ) from None
        except OSError as error:
            raise _Unreadable(_reason(error)) from None
        except ValueError:
            raise _Unreadable("that is not a file's name") from None

    def _fetch(self, url: str) -> bytes:
        if not self._allow_urls:
            raise _Unreadable("a URL is fetched only with --allow-urls")
        import httpx

        from stoker.plugin.http import proxy_for, tls_context

        content = bytearray()
        try:
            transport = httpx.HTTPTransport(proxy=proxy_for(url), verify=tls_context())
            with (
                httpx.Client(transport=transport, timeout=_FETCH_SECONDS) as http,
                http.stream("GET", url, follow_redirects=True) as reply,
            ):
                if not reply.is_success:
                    raise _Unreadable(f"the server answered {reply.status_code}")
                for chunk in reply.iter_bytes():
                    content += chunk
                    self._check_size(len(content))
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            raise _Unreadable(f"the request failed: {error or type(error).__name__}") from None
        return bytes(content)

    def _check_size(self, size: int) -> None:
        try:
            check_size(size, *self._limit)
        except OSError as error:
            raise _Unreadable(_reason(error)) from None


def _decode(content: bytes) -> str:
    try:
        # A resource gets a file unchanged, as from Heat's client. A template's parser drops a BOM.
        return decode(content, exact=True)
    except OSError as error:
        raise _Unreadable(_reason(error)) from None


def _reason(error: OSError) -> str:
    reason = error.strerror or "it cannot be opened"
    return reason[0].lower() + reason[1:]


def _suggest_file(path: Path) -> str:
    try:
        return did_you_mean(path.name, (each.name for each in islice(path.parent.iterdir(), 200)))
    except OSError:
        return ""


def _in_template(data: Json, name: str) -> Iterator[_Reference]:
    """Yield the files that a template names at any depth, such as a group's member template."""
    if not isinstance(data, dict) or not any(key in data for key in DIALECTS):
        return
    pending: deque[Json] = deque([data])
    while pending:
        container = pending.popleft()
        items = container.values() if isinstance(container, dict) else container
        pending += [item for item in items if isinstance(item, dict | list)]
        for key, value in container.items() if isinstance(container, dict) else ():
            if key in ("get_file", "TemplateURL") and isinstance(value, str):
                yield _Reference(join(name, value), is_template=key != "get_file")
            elif key in ("type", "Type"):
                yield from _templates([value], name)
            elif key == "resources" and isinstance(value, list):  # those of a chain
                yield from _templates(value, name)


def _in_environment(data: Json, name: str) -> Iterator[_Reference]:
    pending = [(data.get("resource_registry"), name)] if isinstance(data, dict) else []
    for level, base in pending:
        if isinstance(level, dict):
            base = rebase(base, level.get("base_url"))
            yield from _templates([v for k, v in level.items() if k != "base_url"], base)
            pending += [(value, base) for value in level.values()]


def _templates(values: list[Json], base: str) -> Iterator[_Reference]:
    for value in values:
        if isinstance(value, str) and value.endswith(TEMPLATE_SUFFIXES):
            yield _Reference(join(base, value), is_template=True)
