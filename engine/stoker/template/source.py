"""The files of a request, and the resolution of a reference from one file to another."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from stoker.plugin.values import Json
from stoker.template.data import quote, suggest
from stoker.template.report import EvaluationError

if TYPE_CHECKING:
    from stoker.template.document import Document

TEMPLATE_SUFFIXES = (".yaml", ".template")
"""A type that ends in one of these names a file."""

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://|file:")


def is_url(name: str) -> bool:
    return _URL.match(name) is not None


def is_remote(name: str) -> bool:
    """Whether a name is that of a file on another machine."""
    return is_url(name) and not name.startswith("file:")


def join(from_file: str, reference: str) -> str:
    """The name that a reference has when it is written in `from_file`."""
    if is_url(reference):
        return reference
    if is_url(from_file):
        try:
            return urljoin(from_file, reference)
        except ValueError:
            return reference
    return posixpath.normpath(posixpath.join(posixpath.dirname(from_file), reference))


def rebase(from_file: str, base_url: Json) -> str:
    """What references are joined to under a registry's `base_url`."""
    if not isinstance(base_url, str) or not base_url:
        return from_file
    return join(from_file, base_url).rstrip("/") + "/"


@dataclass(frozen=True, slots=True)
class Source:
    """The template, the environments and the other files of a request, as text."""

    template: str | None
    """The root template's name in `files`. None in an update that keeps the stored one."""
    files: Mapping[str, str] = field(default_factory=dict, repr=False)
    environments: tuple[str, ...] = ()
    """Names in `files`, in the order in which they merge."""
    missing: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Why the loader could not read a name. It is a fault only if something uses that file."""
    folder: str = ""
    """What the names are relative to, for display."""
    documents: Mapping[str, Document] = field(default_factory=dict, compare=False, repr=False)
    """The files that the loader had to parse, so that nobody parses them again."""
    from_heat_api: bool = False
    """It came through Heat's API, where a mistake that Heat accepts is only a warning."""
    in_base64: Collection[str] = field(default=frozenset(), repr=False)
    """The files that the loader has encoded in base64, because they are not UTF-8."""

    @classmethod
    def of(
        cls,
        template: str | Mapping[str, Json] | None,
        *,
        environments: Sequence[str | Mapping[str, Json]] = (),
        files: Mapping[str, str | Mapping[str, Json]] = {},
    ) -> Source:
        """A source from memory. Text is taken as it is, and a mapping becomes JSON."""
        texts = {name: _as_text(content) for name, content in files.items()}
        root = None
        if template is not None:
            root = "<template>"
            texts[root] = _as_text(template)
        names = tuple(f"<environment {number + 1}>" for number in range(len(environments)))
        texts.update(zip(names, map(_as_text, environments), strict=True))
        return cls(root, texts, names)


def _as_text(content: str | Mapping[str, Json]) -> str:
    if isinstance(content, str):
        return content
    return json.dumps(content, default=_as_json)


def _as_json(value: object) -> Json:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, date):  # which is how YAML libraries read a template's version
        return str(value)
    raise TypeError(f"a template or a file cannot hold a value of the type {type(value).__name__}")


class Files:
    """The only files that a template can read."""

    __slots__ = ("in_base64", "missing", "texts")

    def __init__(
        self,
        texts: Mapping[str, str],
        missing: Mapping[str, str] = {},
        in_base64: Collection[str] = (),
    ) -> None:
        self.in_base64 = in_base64
        self.texts = texts
        self.missing = missing

    def locate(self, reference: str, from_file: str) -> str:
        """The name of the file that a reference in `from_file` means."""
        joined = join(from_file, reference)
        # Where the loader looked and failed, a file of that name in another folder is not it.
        for name in (joined, reference):
            if name in self.missing:
                raise EvaluationError(f"cannot read {quote(reference)}: {self.missing[name]}")
            if name in self.texts:
                return name
        raise EvaluationError(
            f"the file {quote(reference)} did not come with the request",
            hint=suggest(joined, self.texts),
        )
