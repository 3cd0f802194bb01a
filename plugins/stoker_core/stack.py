"""AWS::CloudFormation::Stack."""

from collections.abc import Iterable
from typing import Annotated

from stoker.plugin import (
    Action,
    After,
    Before,
    Child,
    Json,
    Nested,
    NotFound,
    Range,
    did_you_mean,
    dig,
    prop,
)

_PREFIX = "Outputs."


class Stack(Nested):
    """A nested stack, in CloudFormation's manner. Its output NAME is the attribute Outputs.NAME."""

    template_url: str = prop(
        "The template: a path or a URL, which the loader gathers.",
        name="TemplateURL",
        update_allowed=True,
    )
    parameters: dict[str, Json] = prop(
        "Values for its parameters.",
        name="Parameters",
        default={},
        update_allowed=True,
        partial=True,
    )
    timeout: Annotated[int, Range(min=0)] | None = prop(
        "Minutes that a create or an update may take.",
        name="TimeoutInMinutes",
        default=None,
        update_allowed=True,
    )

    def child(self, before: Before) -> Child:
        return Child(template=self.template_url, parameters=self.parameters)

    def time_limit(self, action: Action) -> float | None:
        limited = action in (Action.CREATE, Action.UPDATE)
        return self.timeout * 60 if limited and self.timeout else None

    def get_reference(self, stack: After) -> Json:
        return stack.arn

    def attribute_names(self, stack: After) -> Iterable[str]:
        return [_PREFIX + name for name in stack.outputs]

    def get_attribute(self, stack: After, name: str, *path: Json) -> Json:
        output = name.removeprefix(_PREFIX)
        if output == name or output not in stack.outputs:
            hint = did_you_mean(_PREFIX + output, self.attribute_names(stack))
            raise NotFound(f'it has no attribute "{name}"' + (f"; {hint}" if hint else ""))
        return dig(stack.outputs[output], path)
