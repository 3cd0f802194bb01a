"""Keeps secret values out of text that stoker did not write, such as a service's error."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from urllib.parse import quote, quote_plus

from stoker.ledger.records import Row
from stoker.plugin import Json, NotYetKnown, Resource
from stoker.plugin.struct import build
from stoker.plugin.values import MASK, same
from stoker.secrecy import Secrets, mask, secret_parts

_SHORT = 4  # a shorter secret is masked only as a whole word, or no message could be read
_HASHES = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")
_FEW = 100  # for more forms than this, one pass over a text is quicker than a search for each
_DIGEST = re.compile(r"[0-9a-fA-F]{32}|=(?<=[\w+/]{22}=)|(?<![\w+/])[\w+/]{64}")
"""The shortest digest in hex, the shortest in base64, and one whose base64 has no padding."""


def redact(text: str, secrets: Json) -> str:
    """Mask each text and number in `secrets`, as written, or as it might be escaped or hashed."""
    if not text:
        return text
    indexed: list[IndexedSecrets] = []
    if loose := IndexedSecrets(_scalars(secrets, indexed)):
        indexed.append(loose)
    return _mask(text, (span for each in indexed for span in each.spans(text)))


class IndexedSecrets(tuple[Json, ...]):
    """Secrets that `redact` spells out only once, however many texts it is to mask with them."""

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        if self:
            yield from self._spellings.spans(text)
            if _DIGEST.search(text):
                yield from self._digests.spans(text)

    @cached_property
    def _spellings(self) -> _Forms:
        return _Forms({form for each in {*_scalars(self)} for form in _spellings(each)})

    @cached_property
    def _digests(self) -> _Forms:
        return _Forms({form for each in {*_scalars(self)} for form in _digests(each)})


class _Forms:
    """Texts to search for. Every place is found, so that two that overlap are masked in full."""

    def __init__(self, forms: set[str]) -> None:
        self._forms = forms
        self._one_by_one: list[str] = []
        self._lengths: dict[str, set[int]] = {}
        """For the start of each other form, the lengths of the forms that have it."""
        for form in forms:
            if len(form) < _SHORT or len(forms) <= _FEW:
                self._one_by_one.append(form)
            else:
                self._lengths.setdefault(form[:_SHORT], set()).add(len(form))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        yield from (
            span for form in self._one_by_one if form in text for span in _spans(form, text)
        )
        for start in range(len(text) - _SHORT + 1) if self._lengths else ():
            for length in self._lengths.get(text[start : start + _SHORT], ()):
                if text[start : start + length] in self._forms:
                    yield start, start + length


def _mask(text: str, spans: Iterable[tuple[int, int]]) -> str:
    pieces, reached = [], 0
    for start, end in sorted(spans):
        if start >= reached:
            pieces += [text[reached:start], MASK]
        reached = max(reached, end)
    return "".join(pieces) + text[reached:]


def secret_texts_of(row: Row) -> list[str]:
    return sorted(set(_scalars(secrets_of(row))))


def long_texts(secrets: Json) -> set[str]:
    """Return the secrets that are too long to be equal to another text by chance."""
    return {each for each in _scalars(secrets) if len(each) >= _SHORT}


def secrets_of(row: Row) -> list[Json]:
    """Return every secret value that a row holds."""
    if not (row.secret or row.secret_attributes or row.secret_metadata or row.borrowed):
        return []
    versions, secrecy = (row.properties, row.attempted or {}, row.unsure, row.observed), row.secrecy
    return [
        [secret_parts(each, secrecy) for each in versions],
        secret_parts(row.attributes, _stored_attribute_secrecy(row, row.secret_attributes)),
        secret_parts(row.metadata, row.secret_metadata),
        row.borrowed,
    ]


def shown_id(row: Row) -> str:
    """Return a row's ID with secrets masked, since an ID may be made from a secret property."""
    if row.nested or not row.secret:
        return row.physical_id
    return redact(row.physical_id, secret_parts(row.properties, row.secrecy))


def shown_attributes(row: Row) -> dict[str, Json]:
    """Return a row's attributes, masking those that it lists as secret or that reveal one."""
    values = secret_parts(row.properties, row.secrecy)
    revealing = [name for name, each in row.attributes.items() if values and reveals(each, values)]
    return masked(
        row.attributes, _stored_attribute_secrecy(row, [*row.secret_attributes, *revealing])
    )


def _stored_attribute_secrecy(row: Row, names: Iterable[str]) -> Secrets:
    return attribute_secrecy(names, row.attributes, row.properties, row.secrecy)


def attribute_secrecy(
    names: Iterable[str],
    attributes: Mapping[str, Json],
    properties: Mapping[str, Json],
    secret: Secrets,
) -> Secrets:
    """Say which parts of secret attributes are secret. A copy of a property has that one's."""
    return {
        name: secret[name] if name in secret and _is_copy(name, attributes, properties) else True
        for name in names
    }


def _is_copy(name: str, attributes: Mapping[str, Json], properties: Mapping[str, Json]) -> bool:
    return name in properties and same(attributes.get(name), properties[name])


def secret_attributes(
    cls: type[Resource],
    attributes: Mapping[str, Json],
    properties: Mapping[str, Json],
    secret: Secrets,
    borrowed: Sequence[Json] = (),
) -> list[str]:
    """Name the attributes that are declared secret, or that may have been made from a secret."""
    declared = [name for name, each in cls.attributes.items() if each.secret]
    if not secret and not borrowed:
        return declared
    values, named = [*secret_parts(properties, secret), *borrowed], {*declared, *secret}
    if cls.traits.effect_free:  # its attributes can come from nothing but its properties
        # A peer's secret may open the way to a live value, but is no part of it.
        is_open = not any(_scalars(secret_parts(properties, secret)))
        reported = {n for n, e in cls.attributes.items() if e.reported or (e.live and is_open)}
        return [
            name
            for name in {**cls.attributes, **attributes}
            if name in named
            or (
                reveals(attributes.get(name), values)
                if name in reported
                else not _is_copy(name, attributes, properties)
            )
        ]
    named.update(_predicted_from(cls, properties, secret))
    return [
        name
        for name in {**cls.attributes, **attributes}
        if name in named or reveals(attributes.get(name), values)
    ]


def _predicted_from(
    cls: type[Resource], properties: Mapping[str, Json], secret: Collection[str]
) -> Iterable[str]:
    """Name the attributes whose predicted values change when the secret properties do."""
    altered = {name: _altered(properties[name]) for name in secret if name in properties}
    if not cls.implements("predict") or all(altered[name] == properties[name] for name in altered):
        return ()
    real, other = _predicted(cls, properties), _predicted(cls, {**properties, **altered})
    return [name for name, each in real.items() if name not in other or other[name] != each]


def _predicted(cls: type[Resource], properties: Mapping[str, Json]) -> Mapping[str, Json]:
    try:
        return build(cls, properties).predict()
    except (Exception, NotYetKnown):  # an altered value need not be a valid one
        return {}


def _altered(value: Json) -> Json:
    """Return a different value of the same shape."""
    if isinstance(value, dict):
        return {key: _altered(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_altered(item) for item in value]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    return f"~{value}~" if isinstance(value, str) else value


def masked(values: Mapping[str, Json], secret: Secrets) -> dict[str, Json]:
    shown = dict(values)
    for name in secret:
        if name in shown:
            shown[name] = mask(shown[name], secret[name])
    return shown


def reveals(value: Json, secrets: Json) -> bool:
    """Whether a value holds one of the secrets, or a hash that would confirm a guess at one."""
    text = "\n".join(_scalars(value))
    return redact(text, secrets) != text


def _scalars(value: Json, indexed: list[IndexedSecrets] | None = None) -> Iterator[str]:
    """Yield each text and number. Given `indexed`, the parts that are indexed go there instead."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if indexed is not None and isinstance(value, IndexedSecrets):
        indexed.append(value)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _scalars(item, indexed)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield str(value)


def _spellings(scalar: str) -> Iterable[str]:
    escaped = (
        repr(scalar)[1:-1],
        json.dumps(scalar)[1:-1],
        quote(scalar, safe=""),
        quote_plus(scalar),
    )
    lines = [line.strip() for line in scalar.splitlines()]
    lines.append(base64.b64encode(scalar.encode(errors="replace")).decode().rstrip("="))
    return [form for form in (scalar, *escaped, *(n for n in lines if len(n) >= 8)) if form.strip()]


def _digests(scalar: str) -> Iterator[str]:
    import hashlib  # it loads OpenSSL, which most commands can do without

    for name in _HASHES:
        digest = hashlib.new(name, scalar.encode(errors="replace"), usedforsecurity=False).digest()
        yield from (digest.hex(), digest.hex().upper(), base64.b64encode(digest).decode())


def _spans(form: str, text: str) -> Iterator[tuple[int, int]]:
    if len(form) < _SHORT:
        word = rf"(?<![\w-]){re.escape(form)}(?![\w-])"
        yield from (match.span() for match in re.finditer(word, text))
        return
    start = -1
    while (start := text.find(form, start + 1)) >= 0:
        yield start, start + len(form)
