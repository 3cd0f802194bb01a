"""Checks a resource type's class, so that errors in it are reported when it loads."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping

from stoker.plugin.declarations import Field
from stoker.plugin.nested import Nested
from stoker.plugin.resource import Attribute, Resource
from stoker.plugin.schema import Schema, SchemaError
from stoker.plugin.struct import Struct, schema_of
from stoker.plugin.values import did_you_mean
from stoker.properties.pipeline import compile_pipeline


def declaration_errors(cls: object) -> list[str]:
    """Return a message for each error in a type's class, which names where the error is."""
    if not (isinstance(cls, type) and issubclass(cls, Resource)):
        return [f"{getattr(cls, '__name__', cls)} is not a subclass of Resource"]
    base = Nested if issubclass(cls, Nested) else Resource
    errors = list(_in_methods(cls, base))
    if any(isinstance(getattr(cls, name), Field) for name in ("traits", "attributes")):
        return errors  # the other checks need these
    policy = cls.traits.update_policy
    if policy is not None and not (isinstance(policy, type) and issubclass(policy, Struct)):
        errors.append(f"{cls.__name__}: update_policy must be a subclass of Struct")
        policy = None
    for struct in (cls, policy) if policy else (cls,):
        try:
            schema = schema_of(struct)
            errors += _in_schema(cls, schema) if struct is cls else ()
            errors += _in_validators(schema)
            if schema.pipeline is None:
                compile_pipeline(schema)
        except SchemaError as error:
            errors += error.errors
    errors += _in_declarations(cls)
    return list(dict.fromkeys(errors))


def custom_constraints(schema: Schema) -> Iterator[str]:
    """Yield the names of the custom constraints that a schema uses, at any depth."""
    for each in schema.properties.values():
        yield from (custom.name for layer in each.shape.layers() for custom in layer.custom)
        if inner := each.shape.inner:
            yield from custom_constraints(inner)


def _in_methods(cls: type[Resource], base: type[Resource]) -> Iterator[str]:
    known = [name for name in dir(base) if not name.startswith("_")]
    for name in dir(cls):
        own, where = getattr(cls, name, None), f"{cls.__name__}.{name}"
        if name not in known:
            # Heat has a `check_*_complete` for each action, which a port may have kept.
            if callable(own) and name.startswith("check_") and name.endswith("_complete"):
                yield f"{where} is never called; check_complete serves every action"
            elif callable(own) and name.startswith("handle_"):
                hint = did_you_mean(name, known)
                yield f"{where} is not a handler" + (f" ({hint})" if hint else "")
        elif isinstance(own, Field):
            yield (
                f"{where} hides {base.__name__}.{name}; "
                f'give the field another name, and prop(name="{name}")'
            )
        elif inspect.isfunction(inherited := getattr(base, name)) and own is not inherited:
            yield from _in_override(where, own, inherited)
            if base is Nested and name.startswith("handle_") and name != "handle_signal":
                yield f"{where} is never called, since the engine converges a Nested type's stack"
    if not inspect.ismethod(cls.upgrade) or inspect.iscoroutinefunction(cls.upgrade):
        yield f"{cls.__name__}.upgrade must be a classmethod, and not async"


def _in_override(where: str, own: object, inherited: object) -> Iterator[str]:
    if not callable(own):
        yield f"{where} must be a method"
    elif inspect.iscoroutinefunction(inherited) and not _is_async(own):
        yield f"{where} must be async"
    elif not inspect.iscoroutinefunction(inherited) and _is_async(own):
        yield f"{where} is pure, so it must not be async"


def _is_async(function: object) -> bool:
    """Looks through decorators, whose wrapper may just pass the coroutine on."""
    return callable(function) and inspect.iscoroutinefunction(
        inspect.unwrap(function, stop=inspect.iscoroutinefunction)
    )


def _in_schema(cls: type[Resource], schema: Schema) -> Iterator[str]:
    if schema.updatable and not cls.traits.effect_free and not cls.implements("handle_update"):
        names = ", ".join(sorted(schema.updatable))
        yield f"{cls.__name__} has no handle_update, but allows updates to {names}"


def _in_validators(schema: Schema) -> Iterator[str]:
    if _is_async(getattr(schema.cls, "validate", None)):
        yield f"{schema.cls.__name__}.validate is pure, so it must not be async"
    for each in schema.properties.values():
        if inner := each.shape.inner:
            yield from _in_validators(inner)


def _in_declarations(cls: type[Resource]) -> Iterator[str]:
    name, traits = cls.__name__, cls.traits
    if not isinstance(cls.attributes, Mapping) or not all(
        isinstance(each, Attribute) for each in cls.attributes.values()
    ):
        yield f"{name}.attributes must be a dict of Attribute by name"
    elif traits.reference is not None and traits.reference not in cls.attributes:
        yield f'{name} has the reference "{traits.reference}", which is not one of its attributes'
    upgrade = getattr(cls.upgrade, "__func__", None)
    if traits.schema_version > 1 and upgrade is vars(Resource)["upgrade"].__func__:
        yield f"{name} has schema_version {traits.schema_version}, but no upgrade"
    if issubclass(cls, Nested) and cls.child is Nested.child:
        yield f"{name} is Nested, but has no child"
