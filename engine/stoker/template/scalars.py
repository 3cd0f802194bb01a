"""YAML 1.1 scalars as Heat reads them: as PyYAML does, but with dates left as text."""

from __future__ import annotations

import base64

from yaml import ScalarNode, YAMLError
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

from stoker.plugin.values import Json
from stoker.template.data import NUMBER_BITS, checked_scalar

TAG = "tag:yaml.org,2002:"
UNKNOWN_TAG = 'starts with "!", so it is read as a YAML tag'
"""It does not quote the tag, which may be a password."""
_CONVERTED = frozenset(TAG + name for name in ("null", "bool", "int", "float"))
_TEXT = frozenset(TAG + name for name in ("str", "timestamp"))
_PATTERNS = Resolver.yaml_implicit_resolvers


def read_plain(text: str) -> Json:
    """The value of a scalar that has no quotes and no tag. Raises `ValueError`."""
    for tag, pattern in _PATTERNS.get(text[:1], ()):
        if pattern.match(text):
            return read_tagged(tag, text) if tag in _CONVERTED else text
    return text


def read_tagged(tag: str, text: str) -> Json:
    """The value of a scalar of a given type. Raises `ValueError`."""
    if tag in _TEXT:
        return text
    if tag == TAG + "binary":
        try:
            return base64.b64decode(text).decode()
        except ValueError:
            raise ValueError("is not UTF-8 text in base64") from None
    if tag not in _CONVERTED:
        raise ValueError(UNKNOWN_TAG)
    if len(text) > NUMBER_BITS:
        raise ValueError(f"holds a number of more than {NUMBER_BITS} bits")
    try:
        value = SafeConstructor.yaml_constructors[tag](SafeConstructor(), ScalarNode(tag, text))
    except (ValueError, LookupError, OverflowError, YAMLError):
        raise ValueError(f"is not a valid {tag.removeprefix(TAG)}") from None
    return checked_scalar(value)
