"""Lists the template versions and their functions, and gives the server's own version."""

from __future__ import annotations

from importlib.metadata import version

import anyio

from stoker.api.call import Call, Endpoint
from stoker.api.errors import not_found, unsupported
from stoker.plugin import Json
from stoker.template.dialects import DIALECTS

_PURPOSES = {
    "get_param": "A parameter's value, or a part of it.",
    "get_resource": "A resource's ID.",
    "get_attr Fn::GetAtt": "An attribute of a resource.",
    "get_file": "The text of a file that came with the request.",
    "Ref": "A parameter's value, or a resource's ID.",
    "resource_facade Fn::ResourceFacade": "The metadata or a policy of this nested stack's holder.",
    "list_join Fn::Join": "The items of lists as one text, with a separator between them.",
    "str_split Fn::Split": "The parts of a text, cut at a separator.",
    "str_replace Fn::Replace": "A text with values in place of its placeholders.",
    "str_replace_strict": "As str_replace, but every placeholder must occur.",
    "str_replace_vstrict": "As str_replace_strict, and no value may be empty.",
    "make_url": "A URL, from its parts.",
    "digest": "A text's hash, in hexadecimal.",
    "repeat": "A copy of a pattern for each combination of values.",
    "map_merge": "Several maps as one, in which later keys win.",
    "map_replace": "A map with some keys or values exchanged.",
    "filter": "A list without certain values.",
    "contains": "Whether a list holds a value.",
    "list_concat": "Several lists as one.",
    "list_concat_unique": "Several lists as one, with no repeats.",
    "yaql": "The result of a yaql query.",
    "if Fn::If": "One of two values, by a condition.",
    "equals Fn::Equals": "Whether two values are equal.",
    "not Fn::Not": "Whether a condition is false.",
    "and Fn::And": "Whether all of the conditions hold.",
    "or Fn::Or": "Whether any of the conditions holds.",
    "Fn::Select": "One item of a list or a map.",
    "Fn::FindInMap": "A value from the template's Mappings.",
    "Fn::Base64": "The text that it is given, unchanged.",
    "Fn::MemberListToMap": "A map, from a list of members' keys and values.",
    "Fn::GetAZs": "The availability zones.",
}


async def _versions(call: Call) -> Json:
    return {
        "template_versions": [
            {
                "version": f"{key}.{date}",
                "type": "hot" if dialect.is_hot else "cfn",
                "aliases": [
                    f"{key}.{name}"
                    for name, other in dialects.items()
                    if other is dialect and name != date
                ],
            }
            for key, dialects in sorted(DIALECTS.items())
            for date, dialect in dialects.items()
            if date == dialect.date
        ]
    }


async def _functions(call: Call) -> Json:
    asked = call.params["version"]
    key, _, date = asked.partition(".")
    if (dialect := DIALECTS.get(key, {}).get(date)) is None:
        raise not_found(f'there is no template version "{asked}"; see /template_versions')
    functions = dict(dialect.functions)
    if call.query.flag("with_condition_func"):
        functions |= dialect.condition_functions
    purposes = {name: text for names, text in _PURPOSES.items() for name in names.split()}
    listed = {name: purposes[name] for name, each in functions.items() if not each.removed}
    listed |= dict.fromkeys(call.tenant.catalog.functions, "A function that a plugin gives.")
    return {"template_functions": [{"functions": k, "description": v} for k, v in listed.items()]}


async def _build_info(call: Call) -> Json:
    revision = {"revision": f"stoker {await anyio.to_thread.run_sync(version, 'stoker')}"}
    return {"api": revision, "engine": revision}


async def _services(call: Call) -> None:
    raise unsupported("the list of services", "the engine runs inside this server")


ENDPOINTS = (
    Endpoint("GET", "/template_versions", _versions),
    Endpoint("GET", "/template_versions/{version}/functions", _functions, ("with_condition_func",)),
    Endpoint("GET", "/build_info", _build_info),
    Endpoint("GET", "/services", _services),
)
