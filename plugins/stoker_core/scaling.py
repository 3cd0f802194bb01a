"""Groups that remember their size and their members, and that signals resize."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple, Self

from stoker.plugin import (
    Action,
    Adopted,
    After,
    Attribute,
    Batch,
    Before,
    Child,
    Context,
    Invalid,
    Json,
    Member,
    Nested,
    NotFound,
    NotYetKnown,
    Range,
    coerce,
    did_you_mean,
    dump,
    is_known,
    prop,
)
from stoker_core.members import (
    Definition,
    NumberedMembers,
    attribute_by_member,
    check_resource_limit,
    member_map,
    read_member,
    real_changes,
    reference_list,
)
from stoker_core.rollout import RollingPolicy, update_in_batches

Size = Annotated[int, Range(min=0)]
ADJUSTMENT_TYPES = ("change_in_capacity", "exact_capacity", "percent_change_in_capacity")


class Adjustment(NamedTuple):
    """The signal that a policy sends to its group. The keys are a ScalingPolicy's properties."""

    adjustment_type: str
    scaling_adjustment: float
    min_adjustment_step: int | None = None
    cooldown: float | None = None

    @classmethod
    def parse(cls, data: Json) -> "Adjustment":
        try:
            kind, amount, step, cooldown = cls(**data)
            if kind in ADJUSTMENT_TYPES and amount is not None:
                amount, cooldown = coerce("number", amount), coerce("number", cooldown)
                return cls(kind, amount, coerce("integer", step), cooldown)
        except (TypeError, Invalid):
            pass
        raise Invalid(
            "a group's signal needs a number as scaling_adjustment, and an adjustment_type of "
            + ", ".join(ADJUSTMENT_TYPES),
            hint="signal one of the group's scaling policies instead",
        )

    def applied_to(self, size: int) -> int:
        """The new size, before the group's bounds."""
        if self.adjustment_type == "exact_capacity":
            return int(self.scaling_adjustment)
        if self.adjustment_type == "change_in_capacity":
            return size + int(self.scaling_adjustment)
        if not self.scaling_adjustment:
            return size
        share = abs(size * self.scaling_adjustment / 100)
        step = max(int(share), 1 if share else 0, self.min_adjustment_step or 0)
        return size + int(math.copysign(step, self.scaling_adjustment))


class UniformGroup(Nested):
    """A group of identical members, which are numbered in the order in which they are added.

    When it shrinks, it removes the unhealthy members first, and then the oldest. Its private data
    says which numbers are in use: `size` of them, starting at `first`, without the `skipped`.
    """

    def member(self, before: Before) -> Member:
        """What every member is."""
        raise NotImplementedError

    def capacity(self, before: Before) -> int:
        """How many members there should be."""
        raise NotImplementedError

    def rolling(self, before: Before) -> RollingPolicy | None:
        """How a change reaches the members; None for all at once."""
        raise NotImplementedError

    def child(self, before: Before) -> Child:
        member, size = self.member(before), self.capacity(before)
        check_resource_limit(before, size)
        first, skipped = before.data.get("first", 0), set(before.data.get("skipped", ()))
        had = NumberedMembers(lambda name: member, before.data.get("size", 0), skipped, first)
        if len(had) > size:
            healthy = {name for name, each in before.members.items() if each.healthy}
            skipped.update(sorted(had, key=healthy.__contains__)[: len(had) - size])
        while str(first) in skipped:
            skipped.remove(str(first))
            first += 1
        numbering = {"size": size, "first": first, "skipped": sorted(skipped), "capacity": size}
        return Child(
            NumberedMembers(lambda name: member, size, skipped, first),
            data={**before.data, **numbering},
        )

    def adopt(self, members: Sequence[str]) -> Adopted:
        # Heat's names are random. It orders them by age, which it does not export, then by name.
        names = {name: str(number) for number, name in enumerate(sorted(members))}
        return Adopted({"size": len(names), "capacity": len(names)}, names)

    def wants_batches(self, before: Before) -> bool:
        updating = before.action is not Action.CREATE and bool(before.members)
        return updating and self.rolling(before) is not None

    def batches(self, before: Before, child: Child, outdated: Collection[str]) -> Iterable[Batch]:
        if (policy := self.rolling(before)) is None:
            return ()
        return update_in_batches(policy, before, child.members, outdated, last_first=False)


class ScalableGroup(UniformGroup):
    """A group whose size, stored as `capacity` in its private data, is changed by signals."""

    if TYPE_CHECKING:  # each type declares these, under its own names in templates
        min_size: int
        max_size: int
        desired_capacity: int | None = None
        cooldown: int | None = None

    size_names: ClassVar[tuple[str, str, str]] = ("min_size", "max_size", "desired_capacity")

    def validate(self) -> None:
        least, most, desired = self.size_names
        if self.min_size > self.max_size:
            raise Invalid(f"must not be greater than {most}", least)
        if (size := self.desired_capacity) is not None and size != self._clamp(size):
            raise Invalid(f"must lie between {least} and {most}", desired)

    def _clamp(self, size: int) -> int:
        return min(max(size, self.min_size), self.max_size)

    def revise_changes(
        self, old: Self, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> Iterable[str]:
        return real_changes(self, old, changed)

    def capacity(self, before: Before) -> int:
        desired, scaled = self.desired_capacity, before.data.get("capacity")
        if desired is None:
            return self._clamp(scaled or 0)
        if scaled is None or scaled == desired:
            return desired
        if before.old is None:  # it is being adopted
            return self._clamp(scaled)
        # What signals have done lasts until the group's own properties change.
        own = dump(self)
        if not is_known(own):
            raise NotYetKnown
        return desired if real_changes(self, before.old, own) else self._clamp(scaled)

    async def handle_signal(self, ctx: Context, data: Json) -> None:
        adjustment, size = Adjustment.parse(data), ctx.data.get("capacity", 0)
        wanted = self._clamp(adjustment.applied_to(size))
        # The first cooldown lets the members boot, whose load would otherwise scale the group out.
        left = ctx.data.get("cooldown_end", ctx.created + (self.cooldown or 0)) - ctx.now()
        if wanted == size:
            ctx.warn(f"ignored a signal, which would leave the size at {size}")
        elif left > 0:
            ctx.warn(f"ignored a signal: the cooldown lasts another {math.ceil(left)} s")
        else:
            own = adjustment.cooldown
            cooldown = (self.cooldown if own is None else own) or 0
            await ctx.save(capacity=wanted, cooldown_end=ctx.now() + cooldown)


class ScaledDefinition(Definition):
    depends_on: Json = prop(
        "What they wait for.", default=None, unsupported="put depends_on on the group"
    )
    deletion_policy: Json = prop(
        "Their deletion policy.",
        default=None,
        unsupported="make the member a template, and set it on the resources there",
    )
    update_policy: Json = prop(
        "Their update policy.",
        default=None,
        unsupported="make the member a template, and set it on the resources there",
    )


class AutoScalingGroup(ScalableGroup):
    """Like resources, whose number scaling policies change.

    `resource.N` and `resource.N.ATTRIBUTE` read the member at position N, the oldest being 0.
    """

    resource: ScaledDefinition = prop("What each member is.", update_allowed=True)
    min_size: Size = prop("The fewest members that it may have.", update_allowed=True)
    max_size: Size = prop("The most members that it may have.", update_allowed=True)
    desired_capacity: Size | None = prop(
        "The size after a create, and after any change to these properties. Without it the group "
        "starts at `min_size`, and an update keeps its size.",
        default=None,
        update_allowed=True,
    )
    cooldown: int | None = prop(
        "Seconds for which signals are ignored after the create, and after one has acted unless "
        "its policy has a cooldown of its own.",
        default=None,
        update_allowed=True,
    )
    rolling_updates: RollingPolicy = prop(
        "How a change reaches the members, oldest first.", default={}, update_allowed=True
    )

    attributes = {
        "current_size": Attribute("How many members it has."),
        "refs": Attribute("What `get_resource` gives for each member, as a list."),
        "refs_map": Attribute("A map from each member's name to what `get_resource` gives."),
        "outputs": Attribute("A map from each member's name to the attribute named next."),
        "outputs_list": Attribute("Each member's value for the attribute named next, as a list."),
    }

    def member(self, before: Before) -> Member:
        each = self.resource
        return Member(each.type, each.properties, each.metadata, origin=("resource", "properties"))

    def rolling(self, before: Before) -> RollingPolicy:
        return self.rolling_updates

    def attribute_names(self, stack: After) -> Iterable[str]:
        return ("current_size", "refs", "refs_map")

    def get_attribute(self, stack: After, name: str, *path: Json) -> Json:
        match name.split(".", 2):
            case ["current_size"]:
                return len(stack.members)
            case ["refs"]:
                return reference_list(stack, path)
            case ["refs_map"]:
                return member_map(stack, path)
            case ["outputs"]:
                return attribute_by_member(stack, name, path)
            case ["outputs_list"]:
                return list(attribute_by_member(stack, name, path).values())
            case ["resource", position, *rest]:
                try:
                    member = stack.members[stack.names[int(position)]]
                except (IndexError, ValueError):
                    raise NotFound(f'it has no member at position "{position}"') from None
                return read_member(member, *rest, *path)
        hint = did_you_mean(name, self.attributes) or "read the members' through outputs_list"
        raise NotFound(f'it has no attribute "{name}"; {hint}')
