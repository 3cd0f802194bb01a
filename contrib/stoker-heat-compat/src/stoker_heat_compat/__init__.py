"""Offers the resource types of Heat and of its plugins, for the names that stoker lacks.

`loading` finds the types, `schema` makes a stoker type of each, and `adapter` has its handlers.
`instances` builds Heat's object for one call, and `ordering` reads its `add_dependencies`.
Nothing of Heat's is imported until a template names a type that no other plugin has.
"""

from stoker.plugin import Fallback, hookimpl


@hookimpl
def stoker_api_version() -> int:
    return 2


@hookimpl
def stoker_type_prefixes() -> dict[str, Fallback]:
    return {"": Fallback("stoker_heat_compat.source:HeatTypes")}
