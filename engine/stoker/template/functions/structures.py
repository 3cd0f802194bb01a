"""Functions over lists and maps."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Hashable, Sequence

from stoker.plugin.values import UNKNOWN, Json, is_known
from stoker.template.data import (
    ITEM_SIZE,
    from_json_text,
    key_text,
    kind_of,
    measure,
    one_of,
    text_size,
)
from stoker.template.expressions import Expr, Function, is_call
from stoker.template.functions.arguments import compare, expect, list_of, whole_number
from stoker.template.report import FunctionError
from stoker.template.scope import FunctionContext


def _hashable(value: Json) -> Hashable:
    """Convert a value to a hashable one, so that equal values can be found with a set."""
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    return value  # type: ignore[no-any-return]


def _each(args: Json, kind: type) -> Json:
    """The arguments that are not null, each of one kind; `UNKNOWN` if any of them is."""
    expect(args, list, "the argument")
    given = [each for each in args if each is not None]
    for each in given:
        expect(each, kind, "each item")
    return UNKNOWN if UNKNOWN in given else given


def _map_merge(context: FunctionContext, args: Json) -> Json:
    # A `get_param` whose path leads nowhere gives "", which Heat takes for an empty list here.
    if (maps := _each([] if args == "" else args, dict)) is UNKNOWN:
        return UNKNOWN
    return {key: value for each in maps for key, value in each.items()}


def _map_replace(context: FunctionContext, args: Json) -> Json:
    if not list_of(2)(args):
        raise FunctionError(
            "it takes two maps", "write [map, {keys: {old: new}, values: {old: new}}]"
        )
    if _each(args, dict) is UNKNOWN:
        return UNKNOWN
    original, tables = args[0] or {}, args[1] or {}
    for name, table in tables.items():
        if name not in ("keys", "values"):
            raise FunctionError(
                f"there is no table {context.quote(name)}", one_of(None, ("keys", "values"))
            )
        if table is not None:
            expect(table, dict, name)
    keys, values = tables.get("keys") or {}, tables.get("values") or {}
    if not is_known(keys) or values is UNKNOWN:
        return UNKNOWN
    result: dict[str, Json] = {}
    for key, value in original.items():
        if keys.get(key) is not None:
            if isinstance(keys[key], list | dict):
                raise FunctionError(f"a key cannot be {kind_of(keys[key])}")
            context.as_text(keys[key])
            old, key = key, key_text(keys[key])
            if key in result or (key in original and key != old):
                raise FunctionError(f"the new key {context.quote(key)} is already in the map")
        result[key] = values.get(value, value) if isinstance(value, str) else value
    return result


def _list_concat(context: FunctionContext, args: Json) -> Json:
    lists = _each(args, list)
    return UNKNOWN if lists is UNKNOWN else list(itertools.chain.from_iterable(lists))


def _list_concat_unique(context: FunctionContext, args: Json) -> Json:
    if not is_known(items := _list_concat(context, args)):
        return UNKNOWN
    firsts: dict[Hashable, Json] = {}
    for item in items:
        firsts.setdefault(_hashable(item), item)
    return list(firsts.values())


def _filter(context: FunctionContext, args: Json) -> Json:
    unwanted, items = args
    if not items:
        return items
    expect(items, list, "what is filtered")
    if not unwanted:
        return items
    expect(unwanted, list, "the values to remove")
    if not is_known(args):
        return UNKNOWN
    if all(isinstance(item, str) for item in items):
        context.as_text(*unwanted)
    removed = set(map(_hashable, unwanted))
    return [item for item in items if _hashable(item) not in removed]


def _contains(context: FunctionContext, args: Json) -> Json:
    wanted, within = args
    if isinstance(within, str):
        expect(wanted, str, "what is looked for in text")
    else:
        expect(within, list, "what is searched")
    if within is UNKNOWN or not is_known(wanted):
        return UNKNOWN
    if isinstance(within, list):
        compare(context, wanted, within)
    return wanted in within or (False if is_known(within) else UNKNOWN)


def repeater(*, maps: bool, pairs: bool) -> Function:
    """`repeat`: whether a map stands for its keys, and whether `permutations` is read."""

    def apply(context: FunctionContext, args: Json) -> Json:
        for_each, template = args["for_each"], args["template"]
        combine = not pairs or args.get("permutations", True)
        expect(for_each, dict, "for_each")
        if for_each is UNKNOWN:
            return UNKNOWN
        if not for_each:
            raise FunctionError("for_each is empty")
        given = [items for items in for_each.values() if items is not None]
        for items in given:
            if not (maps and combine and isinstance(items, dict)):
                expect(items, list, "each value of for_each")
        if UNKNOWN in given:
            return UNKNOWN
        if not combine and len(set(map(len, given))) > 1:
            raise FunctionError("without permutations, the lists of for_each must be of one length")
        lists = [items or [] for items in for_each.values()]
        copies = (math.prod if combine else min)(map(len, lists))
        if copies > context.scope.limits.repeat:
            raise FunctionError(f"the number of copies is {context.scope.limits.past('repeat')}")
        # Each copy is searched for each placeholder, which takes time even where it adds nothing.
        context.require_space(
            copies * (measure(template, context.bytes_left)[0] + ITEM_SIZE) * max(2, len(lists))
        )
        rows = itertools.product(*lists) if combine else zip(*lists, strict=False)
        substituter = _Substituter(context)
        return [substituter.fill(template, list(zip(for_each, row, strict=True))) for row in rows]

    def has_valid_shape(args: Expr) -> bool:
        if not isinstance(args, dict) or not {"for_each", "template"} <= args.keys():
            return False
        return not pairs or isinstance(args.get("permutations", True), bool)

    def verify(context: FunctionContext, args: Expr) -> None:
        if not is_call(args["for_each"]):
            expect(args["for_each"], dict, "for_each")

    usage = "{for_each: {placeholder: [text, ...]}, template: value"
    usage += ", permutations: true or false}" if pairs else "}"
    return Function(apply, usage, has_valid_shape, verify, positional=True)


class _Substituter:
    """Replaces the placeholders of `repeat` with items, and counts how much the text grows."""

    def __init__(self, context: FunctionContext) -> None:
        self._run = context
        self._grown = 0

    def fill(self, template: Json, row: Sequence[tuple[str, Json]]) -> Json:
        if isinstance(template, list):
            return [self.fill(item, row) for item in template]
        if isinstance(template, dict):
            filled = {self.fill(key, row): self.fill(item, row) for key, item in template.items()}
            return UNKNOWN if UNKNOWN in filled else filled
        if not isinstance(template, str):
            return template
        for placeholder, item in row:
            if item is not UNKNOWN and not isinstance(item, str):
                problem = f"the items of for_each must be text, and one is {kind_of(item)}"
                raise FunctionError(problem, "put it in quotes")
            if count := template.count(placeholder):
                if item is UNKNOWN:
                    return UNKNOWN
                self._grown += count * text_size(item)
                self._run.require_space(self._grown)
                template = template.replace(placeholder, item)
        return template


def _select(context: FunctionContext, args: Json) -> Json:
    index, choices = args
    if choices and isinstance(choices, str):
        try:
            choices = from_json_text(choices, context.scope.limits)
        except ValueError as error:
            raise FunctionError(f"the text to select from {error}") from None
    if choices in (None, ""):
        return ""
    if isinstance(choices, dict):
        expect(index, str, "the key")
        return UNKNOWN if index is UNKNOWN else choices.get(index, "")
    expect(choices, list, "what is selected from")
    if index is UNKNOWN or choices is UNKNOWN:
        return UNKNOWN
    index = whole_number(index, "the index")
    return choices[index] if -len(choices) <= index < len(choices) else ""


def _member_list_to_map(context: FunctionContext, args: Json) -> Json:
    key_field, value_field, entries = args
    expect(entries, list, "the members")
    if not is_known(entries):
        return UNKNOWN
    members: dict[int, dict[str, str]] = {}
    for entry in entries:
        if not isinstance(entry, str) or "=" not in entry:
            raise FunctionError('each member must be text such as ".member.0.Name=value"')
        name, _, value = entry.partition("=")
        if found := re.match(r"\.member\.([0-9]{1,18})\.(.*)", name):
            members.setdefault(int(found[1]), {})[found[2]] = value
    ordered = (members[number] for number in sorted(members))
    return {m[key_field]: m[value_field] for m in ordered if key_field in m and value_field in m}


MAP_MERGE = Function(_map_merge, rearranges=True)
MAP_REPLACE = Function(_map_replace)
LIST_CONCAT = Function(_list_concat, rearranges=True)
LIST_CONCAT_UNIQUE = Function(_list_concat_unique)
FILTER = Function(_filter, "[[value to remove, ...], list]", list_of(2), positional=True)
CONTAINS = Function(_contains, "[value, list]", list_of(2), positional=True)
SELECT = Function(_select, "[index, list] or [key, map]", list_of(2))
MEMBER_LIST_TO_MAP = Function(
    _member_list_to_map,
    "[name of the key, name of the value, [member, ...]]",
    lambda args: list_of(3)(args) and isinstance(args[0], str) and isinstance(args[1], str),
)
