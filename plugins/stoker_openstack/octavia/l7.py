"""Policies that route HTTP requests by their content, and their rules."""

from __future__ import annotations

from typing import Annotated, Final, Literal, Self

from stoker.plugin import Attribute, Context, Invalid, Json, Range, prop
from stoker_openstack.apis.octavia import (
    L7_POLICIES,
    L7_RULES,
    LISTENERS,
    L7PolicyId,
    ListenerId,
    PoolId,
)
from stoker_openstack.collection import Collection
from stoker_openstack.octavia.base import OctaviaResource, balancer_of

_KEYED: Final = ("HEADER", "COOKIE")


class L7Policy(OctaviaResource):
    """What a listener does with the requests that match all the policy's rules."""

    listener: ListenerId = prop("Its listener.")
    action: Literal["REJECT", "REDIRECT_TO_POOL", "REDIRECT_TO_URL"] = prop(
        "What to do with them.", update_allowed=True
    )
    redirect_pool: PoolId | None = prop("For REDIRECT_TO_POOL.", default=None, update_allowed=True)
    redirect_url: str | None = prop("For REDIRECT_TO_URL.", default=None, update_allowed=True)
    position: Annotated[int, Range(min=1)] | None = prop(
        "Its place among the listener's policies; by default last.",
        default=None,
        update_allowed=True,
    )
    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    description: str | None = prop("What it is for.", default=None, update_allowed=True)

    attributes = {"rules": Attribute("Its rules, as maps with an id.", live=True)}

    collection = L7_POLICIES
    api_names = {"listener": "listener_id", "redirect_pool": "redirect_pool_id"}
    cleared = {"description": ""}

    def validate(self) -> None:
        for name, action in (
            ("redirect_url", "REDIRECT_TO_URL"),
            ("redirect_pool", "REDIRECT_TO_POOL"),
        ):
            if self.action == action and not getattr(self, name):
                raise Invalid(f'{action} needs "{name}"', "action")
            if self.action != action and getattr(self, name):
                raise Invalid(f"is only for the action {action}", name)

    async def balancer(self, ctx: Context) -> str:
        return await balancer_of(ctx, LISTENERS, self.listener)

    def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        # Octavia clears the target of the former action by itself.
        return {key: each for key, each in super().changes(ctx, old).items() if each is not None}

    def observed(self, live: Json) -> dict[str, Json]:
        # Octavia renumbers the policies as they come and go.
        return super().observed({**live, "position": self.position})


class L7Rule(OctaviaResource):
    """One condition of an L7 policy."""

    l7policy: L7PolicyId = prop("Its policy.")
    type: Literal["HOST_NAME", "PATH", "FILE_TYPE", "HEADER", "COOKIE"] = prop(
        "The part of the request to look at.", update_allowed=True
    )
    compare_type: Literal["REGEX", "STARTS_WITH", "ENDS_WITH", "CONTAINS", "EQUAL_TO"] = prop(
        "How to compare it.", update_allowed=True
    )
    value: str = prop("What to compare it with.", update_allowed=True)
    key: str | None = prop(
        "The header's or cookie's name. No other type uses it.", default=None, update_allowed=True
    )
    invert: bool = prop("Match when the comparison fails.", default=False, update_allowed=True)

    collection = L7_RULES
    api_names = {"l7policy": None}

    def validate(self) -> None:
        if self.type in _KEYED and not self.key:
            raise Invalid(f'{self.type} needs "key"', "type")

    def fields(self) -> dict[str, Json]:
        # Octavia drops the key of any other type at the rule's next change, which is no drift.
        fields = super().fields()
        return fields if self.type in _KEYED else {k: v for k, v in fields.items() if k != "key"}

    def body(self, ctx: Context) -> dict[str, Json]:
        if self.key and self.type not in _KEYED:
            ctx.warn(f"key has no effect on a rule of the type {self.type}")
        return super().body(ctx)

    def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        changes = {name: each for name, each in super().changes(ctx, old).items() if name != "key"}
        if self.type in _KEYED and ctx.changed & {"type", "key"}:
            changes["key"] = self.key
        return changes

    def own_collection(self) -> Collection:
        return L7_RULES.under(self.l7policy)

    async def balancer(self, ctx: Context) -> str:
        policy = await L7_POLICIES.known(ctx, self.l7policy)
        return await balancer_of(ctx, LISTENERS, policy["listener_id"])
