"""Software configs: scripts and data that a server boots with, or that a deployment runs."""

import json
from collections.abc import Mapping
from typing import Annotated, Literal

from stoker.plugin import (
    Attribute,
    Context,
    Invalid,
    Json,
    Length,
    Resource,
    SoftwareConfigs,
    Struct,
    coerce,
    dump,
    prop,
)

UNGROUPED = "Heat::Ungrouped"
GROUP = "The tool on the server that applies it, such as script or puppet."

ValueType = Literal["String", "Number", "CommaDelimitedList", "Json", "Boolean"]


class Input(Struct):
    name: str = prop("The input's name.")
    description: str | None = prop("What it is for.", default=None)
    type: ValueType = prop("The type of its value.", default="String")
    default: Json = prop("Its value where a deployment gives none.", default=None)
    replace_on_change: bool = prop(
        "Whether a new value makes a deployment run DELETE with the old value and then CREATE, "
        "in place of UPDATE.",
        default=False,
    )

    def validate(self) -> None:
        try:
            self._converted_default()
        except Invalid as error:
            raise Invalid(f"{error}, as the type is {self.type}", "default") from None

    def describe(self) -> dict[str, Json]:
        fields = dump(self) | {"default": self._converted_default()}
        fields["replace_on_change"] = self.replace_on_change or None
        return {key: value for key, value in fields.items() if value is not None}

    def _converted_default(self) -> Json:
        match self.type, self.default:
            case (_, None | "") | ("Json", str()):
                return self.default
            case "Json", list():
                return json.dumps(self.default)
            case "Json", _:
                return coerce("map", self.default)
            case "CommaDelimitedList", str():
                return self.default.split(",")
            case "CommaDelimitedList", _:
                return coerce("list", self.default)
            case "Number", _:
                return coerce("number", self.default)
            case "Boolean", _:
                return coerce("boolean", self.default)
        return coerce("string", self.default)


class Output(Struct):
    name: str = prop("The output's name, which becomes an attribute of the deployment.")
    description: str | None = prop("What it holds.", default=None)
    type: ValueType = prop("The type of its value.", default="String")
    error_output: bool = prop("Whether reporting it fails the deployment.", default=False)

    def describe(self) -> dict[str, Json]:
        return {key: value for key, value in dump(self).items() if value is not None}


class Config(Resource, effect_free=True):
    """The base class of what a deployment or a MIME message can refer to. A change replaces it."""

    attributes = {"config": Attribute("The config itself.")}

    def describe(self, attributes: Mapping[str, Json]) -> dict[str, Json]:
        """The config in the form of Heat's API, given its stored attributes."""
        return {**empty_config(), "config": attributes.get("config")}


def empty_config() -> dict[str, Json]:
    return {"group": UNGROUPED, "config": None, "options": {}, "inputs": [], "outputs": []}


async def find_config(ctx: Context, reference: str) -> dict[str, Json] | None:
    """Find a config in this root stack, or else among those created through the API."""
    if (peer := ctx.peer(reference)) and isinstance(peer.resource, Config):
        return peer.resource.describe(peer.attributes)
    if found := await ctx.client(SoftwareConfigs).get(reference):
        return found | {"group": found["group"] or UNGROUPED}
    return None


class ParameterisedConfig(Config):
    """A config that declares inputs and outputs."""

    options: dict[str, Json] = prop("Settings for the tool that applies it.", default={})
    inputs: list[Input] = prop("The values that it takes.", default=[])
    outputs: list[Output] = prop("The values that it reports.", default=[])

    def describe(self, attributes: Mapping[str, Json]) -> dict[str, Json]:
        return super().describe(attributes) | {
            "options": self.options,
            "inputs": [each.describe() for each in self.inputs],
            "outputs": [each.describe() for each in self.outputs],
        }


class SoftwareConfig(ParameterisedConfig):
    """A script or a manifest, for a server's user data or for a deployment."""

    group: str = prop(GROUP, default=UNGROUPED)
    config: str | None = prop("The text.", default=None)

    def predict(self) -> Mapping[str, Json]:
        return {"config": self.config}

    def describe(self, attributes: Mapping[str, Json]) -> dict[str, Json]:
        return super().describe(attributes) | {"group": self.group}


class StructuredConfig(ParameterisedConfig):
    """A config that is a map. A StructuredDeployment fills in its `get_input` calls."""

    group: str = prop(GROUP, default=UNGROUPED)
    config: dict[str, Json] | None = prop("The map.", default=None, partial=True)

    def predict(self) -> Mapping[str, Json]:
        return {"config": self.config}

    def describe(self, attributes: Mapping[str, Json]) -> dict[str, Json]:
        return super().describe(attributes) | {"group": self.group}


class ActionConfig(Struct):
    actions: Annotated[list[str], Length(min=1)] = prop(
        "The actions of a deployment that run it.", default=["CREATE", "UPDATE"]
    )
    tool: str = prop(GROUP)
    config: str | None = prop("The script or manifest.", default=None)


class SoftwareComponent(ParameterisedConfig):
    """A config for each action of a deployment. These take the place of its `actions`."""

    configs: Annotated[list[ActionConfig], Length(min=1)] = prop("One for each set of actions.")

    attributes = {
        "configs": Attribute("The list of configs."),
        "config": Attribute("Always null, as in Heat."),
    }

    def validate(self) -> None:
        seen: set[str] = set()
        for index, each in enumerate(self.configs):
            if twice := seen.intersection(each.actions):
                message = f"an earlier config already has the action {min(twice)}"
                raise Invalid(message, "configs", index, "actions")
            seen.update(each.actions)

    def predict(self) -> Mapping[str, Json]:
        return {"configs": [dump(each) for each in self.configs], "config": None}

    def describe(self, attributes: Mapping[str, Json]) -> dict[str, Json]:
        config = {"configs": attributes["configs"]}
        return super().describe(attributes) | {"group": "component", "config": config}
