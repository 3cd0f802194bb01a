"""A provider's schemas. Blocks, nested attributes and plain types become one tree of `Type`s."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from stoker.plugin import Json
from stoker_terraform.protobuf import Message

_NESTINGS: Final = {2: "list", 3: "set", 4: "map"}
_GROUP: Final = 5
_shared = functools.lru_cache(maxsize=8192)
"""Some schemas repeat one block thousands of times, so equal ones are decoded once."""


@dataclass(frozen=True, eq=False)
class Type:
    """The type of a value."""

    kind: str
    """One of string, number, bool, dynamic, list, set, map, tuple and object."""
    items: Sequence[Type] = ()
    """The type of each item of a tuple, or the one type of a collection's items."""
    fields: Mapping[str, Field] = field(default_factory=dict)
    is_nested: bool = False
    """It is a block or a nested attribute, each of whose fields says whether it is computed."""

    @functools.cached_property
    def has_secret(self) -> bool:
        inner = (each.has_secret for each in self.items)
        return any(inner) or any(each.is_secret for each in self.fields.values())


class Field(NamedTuple):
    """An attribute or a block of an object."""

    type: Type
    description: str = ""
    required: bool = False
    optional: bool = True
    computed: bool = False
    sensitive: bool = False
    write_only: bool = False
    deprecated: str | None = None
    is_block: bool = False
    is_group: bool = False
    """It is a single block that counts as present even when it is left out."""
    fewest: int = 0
    most: int = 0

    @property
    def is_settable(self) -> bool:
        return self.required or self.optional

    @property
    def is_secret(self) -> bool:
        """Whether its state is secret, in whole or in part. A write-only value has no state."""
        return not self.write_only and (self.sensitive or self.type.has_secret)


class Schema(NamedTuple):
    """The schema of a resource type, a data source or a provider's configuration."""

    name: str
    version: int
    type: Type
    description: str
    deprecated: str | None


def decode_schema(name: str, data: bytes, protocol: int) -> Schema:
    message = Message(data)
    block, type = message.message(2), _block(message.data(2), protocol)
    return Schema(name, message.integer(1), type, block.text(4), _deprecation(block, 6, 7))


def decode_type(written: Json) -> Type:
    """Return a type from its JSON form, such as `["list", "string"]`."""
    if isinstance(written, str):
        return Type(written)
    kind, inner, *_ = written
    if kind == "object":
        return Type(kind, fields={name: Field(decode_type(each)) for name, each in inner.items()})
    return Type(kind, [decode_type(each) for each in (inner if kind == "tuple" else [inner])])


@_shared
def _block(data: bytes, protocol: int) -> Type:
    block = Message(data)
    fields = {each.text(1): _attribute(each, protocol) for each in block.messages(2)}
    fields |= {each.text(1): _nested_block(each, protocol) for each in block.messages(3)}
    return _object(fields)


def _object(fields: Mapping[str, Field]) -> Type:
    return Type("object", fields=dict(sorted(fields.items())), is_nested=True)


def _nested_block(nested: Message, protocol: int) -> Field:
    block, nesting, fewest = nested.message(2), nested.integer(3), nested.integer(4)
    return Field(
        _nested(_block(nested.data(2), protocol), nesting),
        block.text(4),
        required=fewest > 0,
        deprecated=_deprecation(block, 6, 7),
        is_block=True,
        is_group=nesting == _GROUP,
        fewest=fewest,
        most=nested.integer(5),
    )


def _attribute(attribute: Message, protocol: int) -> Field:
    # Protocol 6 put nested types in field 10, which moved the later fields along.
    write_only = 10 if protocol == 5 else 11
    if protocol > 5 and 10 in attribute:
        nested = attribute.message(10)
        fields = {each.text(1): _attribute(each, protocol) for each in nested.messages(1)}
        type = _nested(_object(fields), nested.integer(3))
    else:
        type = _plain_type(attribute.data(2))
    return Field(
        type,
        attribute.text(3),
        required=bool(attribute.integer(4)),
        optional=bool(attribute.integer(5)),
        computed=bool(attribute.integer(6)),
        sensitive=bool(attribute.integer(7)),
        write_only=bool(attribute.integer(write_only)),
        deprecated=_deprecation(attribute, 9, write_only + 1),
    )


@_shared
def _plain_type(data: bytes) -> Type:
    return decode_type(json.loads(data))


def _nested(item: Type, nesting: int) -> Type:
    return Type(_NESTINGS[nesting], [item]) if nesting in _NESTINGS else item


def _deprecation(message: Message, flag: int, advice: int) -> str | None:
    return message.text(advice) or "see its provider's manual" if message.integer(flag) else None
