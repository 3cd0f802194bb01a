"""Functions that read something: a parameter, a resource, a file, the parent, a mapping."""

from __future__ import annotations

import math
import re
from itertools import chain

from stoker.plugin.values import MASK, UNKNOWN, Json
from stoker.template.data import checked_scalar, key_text, kind_of, one_of
from stoker.template.expressions import Expr, Function, is_call
from stoker.template.functions.arguments import expect, list_of
from stoker.template.lossy_scalars import Span
from stoker.template.report import EvaluationError, FunctionError
from stoker.template.scope import FunctionContext

_FROM_WINDOWS = (
    (
        "\ufeff(#!|#cloud-|#include|#part-handler|## ?template:|Content-Type:)",
        "starts with a byte-order mark, so a server will not recognise its first line",
        "save it as UTF-8 without a BOM",
    ),
    (
        "\ufeff?#![^\r\n]*\r",
        'has a carriage return at the end of its "#!" line, so a server will not run it',
        "save it with LF line endings",
    ),
)
"""These are warned of and not mended, since a changed script may replace a server."""


def _get_param(context: FunctionContext, args: Json) -> Json:
    name, *path = args if args and isinstance(args, list) else [args]
    expect(name, str, "the parameter's name")
    if name is UNKNOWN:
        return UNKNOWN
    if name not in context.scope.parameters:
        hint = context.suggest(name, context.scope.parameters)
        raise FunctionError(f"there is no parameter {context.quote(name)}", hint)
    value = context.parameter(name, path)
    for key in path:
        if value is UNKNOWN or key is UNKNOWN:
            return UNKNOWN
        if not isinstance(value, dict | list | str) or not isinstance(key, str | int):
            return ""
        try:
            value = value[key] if isinstance(value, dict) else value[int(key)]
        except (LookupError, ValueError):
            return ""
    return value


def _ref_parameter(context: FunctionContext, name: Json) -> Json:
    expect(name, str, "the name")
    if name is UNKNOWN:
        return UNKNOWN
    if name not in context.scope.parameters:
        hint = context.suggest(name, chain(context.scope.parameters, context.scope.present))
        raise FunctionError(f"there is no parameter or resource {context.quote(name)}", hint)
    return context.parameter(name)


def _get_resource(context: FunctionContext, name: Json) -> Json:
    return context.unwrap(context.resources.reference(name)) if context.can_read(name) else UNKNOWN


def _get_attr(context: FunctionContext, args: Json) -> Json:
    if len(args) < 2:
        raise FunctionError("it needs a resource and an attribute")
    name, attribute, *path = args
    if not context.can_read(name) or attribute is UNKNOWN:
        return UNKNOWN
    expect(attribute, str, "the attribute's name")
    if context.scope.origin.lossy_values:
        # An attribute may hand on the property of its name, as that of a `Value` does.
        context.read_from(context.scope.declared[name].span("properties").under(attribute))
    if UNKNOWN in path:
        # The attribute must exist, even though the path into it is not known.
        context.unwrap(context.resources.attribute(name, attribute, ()))
        return UNKNOWN
    return context.unwrap(context.resources.attribute(name, attribute, path))


def _get_attr_or_all(context: FunctionContext, args: Json) -> Json:
    if not args or (len(args) > 1 and args[1] is not None):
        return _get_attr(context, args)
    return (
        context.unwrap(context.resources.attributes(args[0]))
        if context.can_read(args[0])
        else UNKNOWN
    )


def _get_file(context: FunctionContext, name: Json) -> Json:
    expect(name, str, "the file's name")
    files = context.scope.files
    try:
        found = files.locate(name, context.scope.origin.name)
        if found in files.in_base64:
            context.warnings.append(
                (
                    f"the file {context.quote(name)} is not UTF-8, so this gives it in base64",
                    "if it is text, save it as UTF-8",
                )
            )
        for pattern, problem, hint in _FROM_WINDOWS:
            if re.match(pattern, files.texts[found]):
                context.warnings.append((f"the file {context.quote(name)} {problem}", hint))
        return checked_scalar(files.texts[found])
    except ValueError as error:
        raise FunctionError(f"the file {error}") from None
    except EvaluationError as error:
        if context.secret:
            raise FunctionError(f"cannot read the file {MASK}") from None
        raise FunctionError(error.fault.message, error.fault.hint) from None


def facade(*parts: str) -> Function:
    """`resource_facade`, given a dialect's names for the metadata and the two policies."""

    def apply(context: FunctionContext, part: Json) -> Json:
        if part not in parts:
            raise FunctionError(f"cannot read {context.quote(part)}", one_of(None, parts))
        if (parent := context.scope.facade) is None:
            raise FunctionError("this stack is not nested in another")
        found = (parent.metadata or {}, parent.deletion_policy, parent.update_policy or {})
        secrecy, index = (parent.secret, False, parent.secret_policy), parts.index(part)
        return context.unwrap((found[index], secrecy[index]))

    def has_valid_shape(args: Expr) -> bool:
        return is_call(args) or args in parts

    return Function(apply, f"one of {', '.join(parts)}", has_valid_shape)


def _find_in_map(context: FunctionContext, args: Json) -> Json:
    value, holder = context.scope.mappings, "Mappings"
    for key in args:
        if key is UNKNOWN:
            return UNKNOWN
        if isinstance(key, list | dict):
            raise FunctionError(f"a key cannot be {kind_of(key)}")
        if isinstance(value, list) and isinstance(key, int) and -len(value) <= key < len(value):
            value = value[key]
        elif isinstance(value, dict) and key_text(key) in value:
            value = value[key_text(key)]
        else:
            hint = context.suggest(key, value) if isinstance(value, dict) else ""
            raise FunctionError(f"{holder} has no key {context.quote(key)}", hint)
        holder = context.quote(key)
    context.read_from(Span(context.scope.origin, ("Mappings", *map(key_text, args))))
    return value


def removed(instead: str) -> Function:
    """A function of earlier versions, which later ones refuse rather than read as data."""

    def refuse(context: FunctionContext, args: Expr) -> Json:
        raise FunctionError("this version of the template format no longer has it", instead)

    return Function(refuse, verify=refuse, removed=True)


_ATTRIBUTE = "[resource, attribute, key or index, ...]"

GET_PARAM = Function(_get_param)
REF_PARAMETER = Function(_ref_parameter)
GET_RESOURCE = Function(_get_resource, reads="reference")
GET_ATTR = Function(_get_attr, _ATTRIBUTE, list_of(2, math.inf), reads="attribute")
GET_ATTR_OR_ALL = Function(_get_attr_or_all, _ATTRIBUTE, list_of(1, math.inf), reads="attribute")
GET_ATT = Function(_get_attr, "[resource, attribute]", list_of(2), reads="attribute")
GET_FILE = Function(_get_file)
FIND_IN_MAP = Function(_find_in_map, "[mapping, key, key]", list_of(3), positional=True)
GET_AZS = Function(lambda context, region: ["nova"])
"""OpenStack's default zone. A plugin's function of the same name takes its place."""

REF = Function(
    _ref_parameter,
    "the name of a parameter or resource",
    lambda args: isinstance(args, str | int | float | None),
)
"""Compiled to `GET_RESOURCE` where the name is a resource's."""
