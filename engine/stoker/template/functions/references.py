"""Functions that read something: a parameter, a resource, a file, the parent, a mapping."""

from __future__ import annotations

import math
from itertools import chain
from typing import TYPE_CHECKING

from stoker.plugin.values import MASK, UNKNOWN, Json
from stoker.template.data import checked_scalar, key_text, kind_of, one_of
from stoker.template.expressions import Expr, Function, Misuse, is_call
from stoker.template.functions.shapes import expect, list_of
from stoker.template.lossy_scalars import Span
from stoker.template.report import EvaluationError

if TYPE_CHECKING:
    from stoker.template.evaluation import Evaluation


def _get_param(run: Evaluation, args: Json) -> Json:
    name, *path = args if args and isinstance(args, list) else [args]
    expect(name, str, "the parameter's name")
    if name is UNKNOWN:
        return UNKNOWN
    if name not in run.scope.parameters:
        hint = run.suggest(name, run.scope.parameters)
        raise Misuse(f"there is no parameter {run.quote(name)}", hint)
    value = run.parameter(name, path)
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


def _ref_parameter(run: Evaluation, name: Json) -> Json:
    expect(name, str, "the name")
    if name is UNKNOWN:
        return UNKNOWN
    if name not in run.scope.parameters:
        hint = run.suggest(name, chain(run.scope.parameters, run.scope.present))
        raise Misuse(f"there is no parameter or resource {run.quote(name)}", hint)
    return run.parameter(name)


def _get_resource(run: Evaluation, name: Json) -> Json:
    return run.take(run.resources.reference(name)) if run.can_read(name) else UNKNOWN


def _get_attr(run: Evaluation, args: Json) -> Json:
    if len(args) < 2:
        raise Misuse("it needs a resource and an attribute")
    name, attribute, *path = args
    if not run.can_read(name) or attribute is UNKNOWN:
        return UNKNOWN
    expect(attribute, str, "the attribute's name")
    if run.scope.origin.misread_values:
        # An attribute may hand on the property of its name, as that of a `Value` does.
        run.read_from(run.scope.declared[name].span("properties").under(attribute))
    if UNKNOWN in path:
        run.take(run.resources.attribute(name, attribute, ()))  # it must exist all the same
        return UNKNOWN
    return run.take(run.resources.attribute(name, attribute, path))


def _get_attr_or_all(run: Evaluation, args: Json) -> Json:
    if not args or (len(args) > 1 and args[1] is not None):
        return _get_attr(run, args)
    return run.take(run.resources.attributes(args[0])) if run.can_read(args[0]) else UNKNOWN


def _get_file(run: Evaluation, name: Json) -> Json:
    expect(name, str, "the file's name")
    files = run.scope.files
    try:
        return checked_scalar(files.texts[files.locate(name, run.scope.origin.name)])
    except ValueError as error:
        raise Misuse(f"the file {error}") from None
    except EvaluationError as error:
        if run.secret:
            raise Misuse(f"cannot read the file {MASK}") from None
        raise Misuse(error.fault.message, error.fault.hint) from None


def facade(*parts: str) -> Function:
    """`resource_facade`, given a dialect's names for the metadata and the two policies."""

    def apply(run: Evaluation, part: Json) -> Json:
        if part not in parts:
            raise Misuse(f"cannot read {run.quote(part)}", one_of(None, parts))
        if (parent := run.scope.facade) is None:
            raise Misuse("this stack is not nested in another")
        found = (parent.metadata or {}, parent.deletion_policy, parent.update_policy or {})
        return run.take((found[parts.index(part)], parent.secret))

    def fits(args: Expr) -> bool:
        return is_call(args) or args in parts

    return Function(apply, f"one of {', '.join(parts)}", fits)


def _find_in_map(run: Evaluation, args: Json) -> Json:
    value, holder = run.scope.mappings, "Mappings"
    for key in args:
        if key is UNKNOWN:
            return UNKNOWN
        if isinstance(key, list | dict):
            raise Misuse(f"a key cannot be {kind_of(key)}")
        if isinstance(value, list) and isinstance(key, int) and -len(value) <= key < len(value):
            value = value[key]
        elif isinstance(value, dict) and key_text(key) in value:
            value = value[key_text(key)]
        else:
            hint = run.suggest(key, value) if isinstance(value, dict) else ""
            raise Misuse(f"{holder} has no key {run.quote(key)}", hint)
        holder = run.quote(key)
    run.read_from(Span(run.scope.origin, ("Mappings", *map(key_text, args))))
    return value


def removed(instead: str) -> Function:
    """A function of earlier versions, which later ones refuse rather than read as data."""

    def refuse(run: Evaluation, args: Expr) -> Json:
        raise Misuse("this version of the template format no longer has it", instead)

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
GET_AZS = Function(lambda run, region: ["nova"])
"""OpenStack's default zone. A plugin's function of the same name takes its place."""

REF = Function(
    _ref_parameter,
    "the name of a parameter or resource",
    lambda args: isinstance(args, str | int | float | None),
)
"""Compiled to `GET_RESOURCE` where the name is a resource's."""
