"""OS::Heat::None and OS::Heat::Value."""

from collections.abc import Mapping
from typing import Final, Literal

from stoker.plugin import Attribute, Invalid, Json, Resource, coerce, prop

_KINDS: Final[Mapping[str, Literal["string", "number", "boolean", "list", "map"]]] = {
    "string": "string",
    "number": "number",
    "comma_delimited_list": "list",
    "json": "map",
    "boolean": "boolean",
}


class Nothing(Resource, effect_free=True, ignores_properties=True):
    """Does nothing. Map a type to it in the `resource_registry` to switch that type off.

    It takes any properties, and every attribute is null.
    """


class Value(Resource, effect_free=True):
    """Gives a name to a value, so that an expression is written once."""

    value: Json = prop("The value.", update_allowed=True, partial=True)
    type: Literal["string", "number", "comma_delimited_list", "json", "boolean"] | None = prop(
        "A type that the value must fit. It is checked, and not converted.",
        default=None,
        update_allowed=True,
    )

    attributes = {"value": Attribute("The value, as it was given.")}

    def validate(self) -> None:
        if self.type is None:
            return
        try:
            coerce(_KINDS[self.type], self.value)
        except Invalid as error:
            raise Invalid(f"{error}, as its type is {self.type}", "value") from None

    def predict(self) -> Mapping[str, Json]:
        return {"value": self.value}
