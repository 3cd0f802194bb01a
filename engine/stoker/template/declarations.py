"""Reads the `parameters` and `parameter_groups` of a template."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

from stoker.plugin.constraints import (
    AllowedPattern,
    AllowedValues,
    Constraint,
    Custom,
    Length,
    Modulo,
    Range,
)
from stoker.plugin.values import Json
from stoker.template.data import kind_of, one_of, quote, suggest
from stoker.template.dialects import Dialect
from stoker.template.document import Checker
from stoker.template.limits import Limits
from stoker.template.lossy_scalars import check_text
from stoker.template.parameters import (
    BOOLEAN,
    JSON,
    LIST,
    NUMBER,
    STRING,
    Parameter,
    convert,
    to_number,
)
from stoker.template.paths import Path

HOT_TYPES = {name: name for name in (STRING, NUMBER, BOOLEAN, LIST, JSON)}
CFN_TYPES = {name.title().replace("_", ""): name for name in HOT_TYPES}

_HOT_KEYS = (
    "type",
    "default",
    "description",
    "label",
    "constraints",
    "hidden",
    "immutable",
    "schema",
)
_CFN_KEYS = (
    "Type",
    "Default",
    "Description",
    "Label",
    "NoEcho",
    "AllowedValues",
    "AllowedPattern",
    "MinLength",
    "MaxLength",
    "MinValue",
    "MaxValue",
    "ConstraintDescription",
)

# In the order in which Heat looks for them in an entry that has several.
_APPLIES_TO = {
    "modulo": (NUMBER,),
    "range": (NUMBER,),
    "length": (STRING, LIST, JSON),
    "allowed_values": (STRING, NUMBER, BOOLEAN, LIST),
    "allowed_pattern": (STRING,),
    "custom_constraint": (STRING, NUMBER, BOOLEAN, LIST),
}

_RawConstraint = tuple[Path, str, Json, Json]
"""A constraint's path, kind, arguments and description."""


def read_parameter(
    name: str, data: Json, dialect: Dialect, limits: Limits, check: Checker
) -> Parameter:
    hot = dialect.is_hot
    path = (dialect.keywords["parameters"], name)
    unusable = Parameter(name, JSON, check.origin, path, hidden=True, faulty=True)
    if not check.is_map(path, data, "a parameter"):
        return unusable
    keys = (*_HOT_KEYS, "tags") if dialect.date >= "2018-03-02" else _HOT_KEYS
    check.known_keys(path, data, keys if hot else _CFN_KEYS, "a key of a parameter")
    if "schema" in data and hot:
        check.warn((*path, "schema"), '"schema" has no effect', "use constraints")

    def spelt(key: str) -> str:
        return key if hot else key.title()

    types = HOT_TYPES if hot else CFN_TYPES
    kind = data.get(spelt("type"))
    if not isinstance(kind, str) or kind not in types:
        problem = "has no type" if kind is None else f"cannot have the type {quote(kind)}"
        check.error(
            (*path, spelt("type")), f"the parameter {quote(name)} {problem}", one_of(kind, types)
        )
        return unusable
    if not isinstance(tags := data.get("tags", []), list):
        check.error((*path, "tags"), f"tags must be a list, not {kind_of(tags)}")
        tags = []
    constraints = []
    written = _hot_constraints(path, data, dialect, check) if hot else _cfn_constraints(path, data)
    for where, constraint, args, description in written:
        try:
            description = str(description).strip() if description else None
            read = partial(_constraint, types[kind], constraint, args, description, limits)
            is_pattern = constraint == "allowed_pattern"
            constraints.append(check.pattern_budget.spend(read) if is_pattern else read())
        except ValueError as error:
            check.error(where, f"the {constraint} of the parameter {quote(name)} {error}")
    no_echo = str(data.get("NoEcho", False)).lower()
    if not hot and no_echo not in ("true", "false"):
        message = "NoEcho is neither true nor false, so the parameter is not hidden"
        check.mistake((*path, "NoEcho"), message, "write true", data["NoEcho"])
    parameter = Parameter(
        name,
        types[kind],
        check.origin,
        path,
        default=data.get(spelt("default")),
        hidden=bool(data.get("hidden")) if hot else no_echo == "true",
        immutable=bool(data.get("immutable")),
        description=str(data.get(spelt("description")) or ""),
        label=str(data.get(spelt("label")) or name),
        tags=tuple(tags),
        constraints=tuple(constraints),
    )
    if parameter.has_default and not _default_is_valid(parameter, spelt("default"), limits, check):
        return replace(parameter, faulty=True)
    return parameter


def _default_is_valid(parameter: Parameter, key: str, limits: Limits, check: Checker) -> bool:
    """A default with nothing to meet may be of the wrong type, for as long as it is overridden."""
    path, default = (*parameter.path, key), parameter.default
    subject = f"the default of the parameter {quote(parameter.name)}"
    checks = [each for each in parameter.constraints if isinstance(each, Constraint)]
    needs_text = any(isinstance(each, Length | AllowedPattern) for each in checks)
    if parameter.type == STRING and needs_text and not isinstance(default, str):
        check.error(path, f"{subject} must be text, not {kind_of(default)}", "put it in quotes")
        return False
    if parameter.type in (STRING, LIST):
        check_text(default, [parameter.default_span], check.report, quote=not parameter.hidden)
    if not checks and parameter.type != LIST:
        return True
    try:
        # Here, unlike when a default is used, Heat leaves JSON text unread and takes "" as [""].
        value = default if parameter.type == JSON else convert(parameter.type, default, limits)
        if parameter.type == LIST and default == "":
            value = [""]
        problems = list(parameter.problems(value, check.pattern_budget))
    except ValueError as error:
        problems = [str(error)]
    for problem in problems:
        check.error(path, f"{subject} is not valid: {problem}")
    return not problems


def _hot_constraints(
    path: Path, data: Json, dialect: Dialect, check: Checker
) -> Iterator[_RawConstraint]:
    path, entries = (*path, "constraints"), data.get("constraints")
    if entries is not None and not isinstance(entries, list):
        check.error(
            path, f"constraints must be a list, not {kind_of(entries)}", 'start each with "- "'
        )
        return
    for index, entry in enumerate(entries or ()):
        where = (*path, index)
        if not check.is_map(where, entry, "a constraint"):
            continue
        if not check.known_keys(
            where, entry, (*_APPLIES_TO, "description"), "a kind of constraint"
        ):
            continue
        kinds = [kind for kind in _APPLIES_TO if kind in entry]
        if "modulo" in kinds and dialect.date < "2017-02-24":
            kinds.remove("modulo")
            report = check.warn if kinds else check.error
            report((*where, "modulo"), "modulo needs version 2017-02-24 or later")
        elif not kinds:
            check.error(where, "this constraint states no condition", one_of(None, _APPLIES_TO))
        for kind in kinds[1:]:
            message = f"{kind} has no effect, since {kinds[0]} is in the same entry"
            check.warn((*where, kind), message, 'start it with "- "')
        if kinds:
            yield (*where, kinds[0]), kinds[0], entry[kinds[0]], entry.get("description")


def _cfn_constraints(path: Path, data: Json) -> Iterator[_RawConstraint]:
    description = data.get("ConstraintDescription")
    for kind, low, high in (
        ("range", "MinValue", "MaxValue"),
        ("length", "MinLength", "MaxLength"),
    ):
        if low in data or high in data:
            bounds = {"min": data.get(low), "max": data.get(high)}
            yield (*path, low if low in data else high), kind, bounds, description
    for kind, key in (("allowed_values", "AllowedValues"), ("allowed_pattern", "AllowedPattern")):
        if key in data:
            yield (*path, key), kind, data[key], description


def _constraint(
    type_name: str, kind: str, args: Json, description: str | None, limits: Limits
) -> Constraint | Custom:
    if type_name not in _APPLIES_TO[kind]:
        raise ValueError(f"does not apply to the type {type_name}")
    if kind == "modulo":
        step, offset = _numbers(args, "step", "offset")
        if step is None or offset is None or step % 1 or offset % 1:
            raise ValueError("needs a whole step and a whole offset")
        if abs(offset) >= abs(step) or step * offset < 0:
            raise ValueError("needs an offset that is smaller than its step, and of the same sign")
        return Modulo(step, offset, description)
    if kind in ("range", "length"):
        low, high = _numbers(args, "min", "max")
        if low is None and high is None:
            raise ValueError("needs a min or a max")
        if kind == "length" and (isinstance(low, float) or isinstance(high, float)):
            raise ValueError("needs whole numbers")
        return (Range if kind == "range" else Length)(low, high, description)
    if kind == "allowed_values":
        if not isinstance(args, list):
            raise ValueError(f"must be a list, not {kind_of(args)}")
        try:
            values = args if type_name == LIST else [convert(type_name, v, limits) for v in args]
        except ValueError as error:
            raise ValueError(f"has an item that {error}") from None
        return AllowedValues(*values, description=description)
    if not isinstance(args, str):
        raise ValueError(f"must be text, not {kind_of(args)}")
    if kind == "custom_constraint":
        return Custom(args, description)
    return AllowedPattern(args, description)


def _numbers(args: Json, *keys: str) -> list[Json]:
    if not isinstance(args, dict):
        raise ValueError(f"must be a map of {' and '.join(keys)}, not {kind_of(args)}")
    for key in args:
        if key not in keys:
            raise ValueError(f"takes {' and '.join(keys)}, not {quote(key)}")
    try:
        return [None if args.get(key) is None else to_number(args[key]) for key in keys]
    except ValueError:
        raise ValueError("takes numbers only") from None


def read_groups(
    data: Json, names: Collection[str], check: Checker
) -> tuple[Mapping[str, Json], ...]:
    """The groups, as they are written."""
    if not isinstance(data, list):
        check.error(("parameter_groups",), f"parameter_groups must be a list, not {kind_of(data)}")
        return ()
    groups, grouped = [], set()
    for index, group in enumerate(data):
        path: Path = ("parameter_groups", index)
        if not check.is_map(path, group, "a parameter group"):
            continue
        if not isinstance(group.get("parameters"), list):
            check.error((*path, "parameters"), "a parameter group needs a list of parameters")
            continue
        groups.append(group)
        for place, name in enumerate(group["parameters"]):
            where = (*path, "parameters", place)
            if not isinstance(name, str) or name not in names:
                check.error(where, f"there is no parameter {quote(name)}", suggest(name, names))
            elif name in grouped:
                check.error(where, f"the parameter {quote(name)} is already in a group")
            else:
                grouped.add(name)
    return tuple(groups)
