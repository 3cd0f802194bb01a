"""Stoker::StackOutputs."""

from stoker.plugin import Invalid, Json, Resource, prop


class StackOutputs(Resource, effect_free=True, reads_stack=True):
    """Reads the outputs of another stack of the same namespace. Each one is an attribute.

    A secret output stays secret. One that has changed shows in this stack's next plan, and takes
    effect with its next apply. A stack that another reads cannot be deleted or forgotten.
    """

    stack: str = prop("The name of a root stack.", update_allowed=True)
    outputs: Json = prop("What has been read.", default=None, update_allowed=True, hidden=True)

    def validate(self) -> None:
        if self.outputs is not None:
            raise Invalid("it cannot be set, since it is read from the stack", "outputs")
