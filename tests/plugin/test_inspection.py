import functools
from typing import Annotated

import pytest

from stoker.catalog.inspection import declaration_errors
from stoker.plugin import (
    Add,
    Attribute,
    Json,
    Length,
    Nested,
    Range,
    Replace,
    Resolve,
    Resource,
    Struct,
    prop,
)
from tests.plugin.samples import Port, Server, find_subnet, holder


def make(base=Resource, traits=None, **members):
    return type("Thing", (base,), members, **(traits or {}))


def blocking(self, *arguments):
    pass


async def coroutine(self, *arguments):
    pass


class Tree(Struct):
    branches: "list[Tree]" = prop("Branches.", default=[])


@pytest.mark.parametrize(
    ("cls", "words"),
    [
        (dict, "dict is not a subclass of Resource"),
        (make(handle_create=blocking), "Thing.handle_create must be async"),
        (make(validate=coroutine), "Thing.validate is pure"),
        (make(handle_delte=coroutine), 'did you mean "handle_delete"'),
        (make(check_create_complete=coroutine), "check_create_complete is never called"),
        (make(upgrade=blocking), "upgrade must be a classmethod"),
        (make(traits={"reference": "arn"}), 'the reference "arn"'),
        (make(traits={"schema_version": 2}), "but no upgrade"),
        (make(traits={"update_policy": dict}), "update_policy must be"),
        (make(traits={"update_policy": holder(set, Struct)}), "Holder.value: set is not"),
        (make(attributes={"a": "text"}), "attributes must be"),
        (make(Nested), "has no child"),
        (make(Nested, child=blocking, handle_create=coroutine), "handle_create is never called"),
        (make(__annotations__={"read": str}, read=prop("")), "Thing.read hides Resource.read"),
        (make(__annotations__={"size": int}, size=1), "must be declared with prop()"),
        (make(__annotations__={"attributes": str}, attributes=prop("")), "attributes hides"),
        (make(size=prop("")), "Thing.size: it has no annotation"),
        (make(Server, size=3), "overridden only with prop()"),
        (make(Server, rules=(Replace("a", "b"),)), '"b" is not a property'),
        (make(Server, rules=(Add("size", "b"),)), '"size" is not a list'),
        (make(Server, rules=Replace("a", "size")), "rules must be a tuple of"),
        (make(Server, debug=prop("", name="zone")), 'two properties named "zone"'),
        (holder(int, update_allowed=True), "no handle_update, but allows updates to value"),
        (holder(int, update_allowed=True, immutable=True), "cannot be both"),
        (holder(int | str), "int | str is not a supported annotation"),
        (holder(dict[int, str]), "is not a supported annotation"),
        (holder("Nowhere"), "name 'Nowhere' is not defined"),
        (holder(Annotated[int, "big"]), "'big' is not a constraint"),
        (holder(Annotated[int, Length(1)]), "Length does not apply to the type integer"),
        (holder(Annotated[int, Range(1)], default=0), "bad default: must be at least 1"),
        (holder(Port, default={}), '"network" is required'),
        (holder(str, default=None), 'needs "| None"'),
        (holder(Tree), "Tree cannot hold itself"),
        (holder(list[Port], partial=True), "partial is for plain JSON"),
        (holder(holder(Json, Struct, immutable=True)), "count only at the top"),
        (holder(make(Struct, validate=coroutine)), "Thing.validate is pure"),
        (holder(Annotated[str, Resolve(find_subnet, within="net")]), 'resolved within "net"'),
    ],
)
def test_a_mistake_is_named(cls, words):
    (mistake,) = declaration_errors(cls)
    assert words in mistake


@pytest.mark.parametrize(
    "cls",
    [
        Server,
        holder(int, make(traits={"effect_free": True}), update_allowed=True),
        holder(int, make(Nested, child=blocking), update_allowed=True),
        make(handle_create=functools.wraps(coroutine)(lambda *each: coroutine(*each))),
        make(traits={"schema_version": 2}, upgrade=classmethod(blocking)),
        make(traits={"reference": "arn"}, attributes={"arn": Attribute("Its address.")}),
    ],
)
def test_a_sound_class_has_none(cls):
    assert declaration_errors(cls) == []
