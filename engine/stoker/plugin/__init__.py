"""All that a plugin imports from stoker.

Handlers run in the engine's event loop. Put each call of a blocking SDK on a thread:
`await anyio.to_thread.run_sync(sdk.create_volume, size)`.
"""

from typing import TYPE_CHECKING

from stoker.plugin.client import Client, SoftwareConfigs
from stoker.plugin.coercion import coerce
from stoker.plugin.constraints import AllowedPattern, AllowedValues, Custom, Length, Modulo, Range
from stoker.plugin.errors import (
    Ambiguous,
    Busy,
    Invalid,
    NotFound,
    OutcomeUnknown,
    Refused,
    ResourceError,
    Unhealthy,
)
from stoker.plugin.nested import (
    Adopted,
    After,
    Batch,
    Before,
    Child,
    Existing,
    Member,
    MemberView,
    Nested,
)
from stoker.plugin.resource import Attribute, Context, Forward, Peer, Resource
from stoker.plugin.rules import Add, Delete, Normalize, Replace, Resolve, Rule
from stoker.plugin.session import Session
from stoker.plugin.struct import Struct, dump, prop
from stoker.plugin.values import UNKNOWN, Action, Json, NotYetKnown, did_you_mean, dig, is_known

if TYPE_CHECKING:
    from stoker.plugin.hooks import Deprecated, hookimpl
else:

    def __getattr__(name):
        # These bring in pluggy, which a command that loads no plugin can do without.
        if name not in ("Deprecated", "hookimpl"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from stoker.plugin import hooks

        return getattr(hooks, name)


__all__ = [
    "UNKNOWN",
    "Action",
    "Add",
    "Adopted",
    "After",
    "AllowedPattern",
    "AllowedValues",
    "Ambiguous",
    "Attribute",
    "Batch",
    "Before",
    "Busy",
    "Child",
    "Client",
    "Context",
    "Custom",
    "Delete",
    "Deprecated",
    "Existing",
    "Forward",
    "Invalid",
    "Json",
    "Length",
    "Member",
    "MemberView",
    "Modulo",
    "Nested",
    "Normalize",
    "NotFound",
    "NotYetKnown",
    "OutcomeUnknown",
    "Peer",
    "Range",
    "Refused",
    "Replace",
    "Resolve",
    "Resource",
    "ResourceError",
    "Rule",
    "Session",
    "SoftwareConfigs",
    "Struct",
    "Unhealthy",
    "coerce",
    "did_you_mean",
    "dig",
    "dump",
    "hookimpl",
    "is_known",
    "prop",
]
