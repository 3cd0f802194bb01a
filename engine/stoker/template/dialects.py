"""The versions of the template format, with the keywords and the functions of each."""

from collections.abc import Mapping
from typing import NamedTuple

from stoker.template.expressions import Function
from stoker.template.functions import external, logic, references, structures, text

HOT = "heat_template_version"
AWS = "AWSTemplateFormatVersion"
HEAT_CFN = "HeatTemplateFormatVersion"


class Dialect(NamedTuple):
    """One version of the format."""

    is_hot: bool
    date: str
    keywords: Mapping[str, str]
    """Its spelling of each section and each key of a resource or output, by HOT's name."""
    functions: Mapping[str, Function]
    condition_functions: Mapping[str, Function]

    def spell(self, *names: str) -> list[str]:
        return [self.keywords[name] for name in names if name in self.keywords]


SECTIONS = (
    "description",
    "parameter_groups",
    "parameters",
    "mappings",
    "conditions",
    "resources",
    "outputs",
)
RESOURCE_KEYS = (
    "type",
    "properties",
    "metadata",
    "depends_on",
    "deletion_policy",
    "update_policy",
    "description",
    "external_id",
    "condition",
)
OUTPUT_KEYS = ("value", "description", "condition")

CONDITIONS_SINCE = "2016-10-14"
_CONDITION_KEYWORDS = {"conditions", "condition", "external_id"}
_KEYWORDS = {*SECTIONS, *RESOURCE_KEYS, *OUTPUT_KEYS}

_CFN_BASE = {
    "Ref": references.REF,
    "Fn::GetAZs": references.GET_AZS,
    "Fn::Select": structures.SELECT,
    "Fn::Join": text.JOIN_ONE,
    "Fn::Split": text.FN_SPLIT,
    "Fn::Replace": text.FN_REPLACE,
    "Fn::Base64": text.FN_BASE64,
    "Fn::MemberListToMap": structures.MEMBER_LIST_TO_MAP,
    "Fn::ResourceFacade": references.facade("Metadata", "DeletionPolicy", "UpdatePolicy"),
}

# What each version adds to or changes in the one before it.
_FUNCTIONS: Mapping[str, Mapping[str, Function]] = {
    "2013-05-23": {
        **_CFN_BASE,
        "get_param": references.GET_PARAM,
        "get_resource": references.GET_RESOURCE,
        "get_attr": references.GET_ATTR,
        "get_file": references.GET_FILE,
        "resource_facade": references.facade("metadata", "deletion_policy", "update_policy"),
        "list_join": text.JOIN_ONE,
        "str_replace": text.REPLACE_SCALARS,
    },
    "2014-10-16": {
        "Ref": references.removed("use get_param or get_resource"),
        "Fn::GetAZs": references.removed("pass the zones in a parameter"),
        "Fn::Join": references.removed("use list_join"),
        "Fn::Split": references.removed("use str_split"),
        "Fn::Replace": references.removed("use str_replace"),
        "Fn::Base64": references.removed("give the text itself"),
        "Fn::MemberListToMap": references.removed("use a parameter of type json"),
        "Fn::ResourceFacade": references.removed("use resource_facade"),
    },
    "2015-04-30": {"digest": text.DIGEST, "repeat": structures.repeater(maps=False, pairs=False)},
    "2015-10-15": {
        "Fn::Select": references.removed("give get_param or get_attr a path"),
        "get_attr": references.GET_ATTR_OR_ALL,
        "list_join": text.JOIN_MANY,
        "str_replace": text.replacer(),
        "str_split": text.STR_SPLIT,
    },
    "2016-04-08": {"map_merge": structures.MAP_MERGE},
    "2016-10-14": {
        "if": logic.IF,
        "map_replace": structures.MAP_REPLACE,
        "repeat": structures.repeater(maps=True, pairs=False),
        "yaql": external.YAQL,
    },
    "2017-02-24": {"filter": structures.FILTER, "str_replace_strict": text.replacer(strict=True)},
    "2017-09-01": {
        "contains": structures.CONTAINS,
        "list_concat": structures.LIST_CONCAT,
        "list_concat_unique": structures.LIST_CONCAT_UNIQUE,
        "make_url": text.MAKE_URL,
        "repeat": structures.repeater(maps=True, pairs=True),
        "str_replace_vstrict": text.replacer(strict=True, empty=False),
    },
    "2018-03-02": {},
    "2018-08-31": {},
    "2021-04-16": {"if": logic.IF_OR_NOTHING},
}

_CONDITION_FUNCTIONS: Mapping[str, Mapping[str, Function]] = {
    "2016-10-14": {
        "get_param": references.GET_PARAM,
        "equals": logic.EQUALS,
        "not": logic.NOT,
        "and": logic.AND,
        "or": logic.OR,
    },
    "2017-09-01": {"contains": structures.CONTAINS, "yaql": external.YAQL},
}

_RELEASES = {
    "newton": "2016-10-14",
    "ocata": "2017-02-24",
    "pike": "2017-09-01",
    "queens": "2018-03-02",
    "rocky": "2018-08-31",
    "wallaby": "2021-04-16",
}


def _up_to(date: str, changes: Mapping[str, Mapping[str, Function]]) -> dict[str, Function]:
    return {name: f for since in changes if since <= date for name, f in changes[since].items()}


def _hot(date: str) -> Dialect:
    keywords = (
        _KEYWORDS - {"mappings"} - (_CONDITION_KEYWORDS if date < CONDITIONS_SINCE else set())
    )
    functions = _up_to(date, _FUNCTIONS), _up_to(date, _CONDITION_FUNCTIONS)
    return Dialect(True, date, {word: word for word in keywords}, *functions)


def _cfn(date: str, *, conditions: bool) -> Dialect:
    lacks = {"parameter_groups", "external_id", *(() if conditions else _CONDITION_KEYWORDS)}
    keywords = {word: word.title().replace("_", "") for word in _KEYWORDS - lacks}
    lookup = {"Fn::FindInMap": references.FIND_IN_MAP}
    functions = {**_CFN_BASE, **lookup, "Fn::GetAtt": references.GET_ATT}
    if not conditions:
        return Dialect(False, date, keywords, functions, {})
    tests = {
        "Ref": references.REF_PARAMETER,
        "Fn::Equals": logic.EQUALS,
        "Fn::Not": logic.FN_NOT,
        "Fn::And": logic.AND,
        "Fn::Or": logic.OR,
    }
    return Dialect(False, date, keywords, {**functions, "Fn::If": logic.IF}, tests | lookup)


_DATED = {date: _hot(date) for date in _FUNCTIONS}

DIALECTS: Mapping[str, Mapping[str, Dialect]] = {
    HOT: _DATED | {release: _DATED[date] for release, date in _RELEASES.items()},
    AWS: {"2010-09-09": _cfn("2010-09-09", conditions=True)},
    HEAT_CFN: {"2012-12-12": _cfn("2012-12-12", conditions=False)},
}
"""By the key that states the version, and then by its value."""

INTRODUCED = {name: date for date in reversed(list(_FUNCTIONS)) for name in _FUNCTIONS[date]}
"""The first HOT version that has each function."""
