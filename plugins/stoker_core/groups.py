"""Groups whose members the template decides: ResourceGroup and ResourceChain."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Annotated, Literal, Self

from stoker.plugin import (
    Action,
    Adopted,
    After,
    Attribute,
    Batch,
    Before,
    Child,
    Json,
    Length,
    Member,
    Nested,
    Range,
    Struct,
    dig,
    prop,
)
from stoker_core.members import (
    Definition,
    NumberedMembers,
    attribute_by_member,
    check_resource_limit,
    member_map,
    number_of,
    real_changes,
    reference_list,
)
from stoker_core.rollout import BatchPolicy, RollingPolicy, create_in_batches, update_in_batches

_MOST_GAPS = 100_000


class ListAttributeGroup(Nested):
    """A group that answers an attribute it lacks with the list of its members' values for it."""

    attributes = {
        "refs": Attribute("What `get_resource` gives for each member, as a list."),
        "attributes": Attribute("A map from each member's name to the attribute named next."),
    }

    def revise_changes(
        self, old: Self, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> Iterable[str]:
        return real_changes(self, old, changed)

    def attribute_names(self, stack: After) -> Iterable[str]:
        return [name for name in self.attributes if name != "attributes"]

    def get_attribute(self, stack: After, name: str, *path: Json) -> Json:
        if name.startswith("resource."):
            return super().get_attribute(stack, name, *path)
        if name == "refs":
            return reference_list(stack, path)
        if name == "attributes":
            return attribute_by_member(stack, name, path)
        return [member.attribute(name, *path) for member in stack.members.values()]


class BatchedGroup(Nested):
    """A group whose update policy has `batch_create` and `rolling_update`."""

    def wants_batches(self, before: Before) -> bool:
        return _batching(before) is not None

    def batches(self, before: Before, child: Child, outdated: Collection[str]) -> Iterable[Batch]:
        if (policy := _batching(before)) is None:
            return ()
        if before.old is None and before.members.keys() >= child.members.keys():
            return ()  # they are being adopted, which needs no pauses
        if before.action is Action.CREATE:
            return create_in_batches(policy, before, child.members, outdated)
        return update_in_batches(policy, before, child.members, outdated, last_first=True)


def _batching(before: Before) -> BatchPolicy | None:
    key = "batch_create" if before.action is Action.CREATE else "rolling_update"
    return getattr(before.update_policy, key, None)


class GroupPolicy(Struct):
    batch_create: BatchPolicy | None = prop("Create the members in batches.", default=None)
    rolling_update: RollingPolicy | None = prop(
        "Update the members in batches, from the highest index down.", default=None
    )


class RemovalPolicy(Struct):
    resource_list: list[Json] = prop(
        "Members to remove, each by its name or by what `get_resource` gives for it.",
        default=[],
        as_text=True,
    )


class ResourceGroup(ListAttributeGroup, BatchedGroup, update_policy=GroupPolicy):
    """A number of like resources, named 0, 1, 2 and so on.

    `resource.NAME` and `resource.NAME.ATTRIBUTE` read one member. Any other attribute gives the
    list of the members' values for it.
    """

    count: Annotated[int, Range(min=0)] = prop(
        "How many members it has.", default=1, update_allowed=True
    )
    resource_def: Definition = prop("What each member is.", update_allowed=True)
    index_var: Annotated[str, Length(min=3)] = prop(
        "Text that stands for a member's name, in the values of its properties.", default="%index%"
    )
    removal_policies: list[RemovalPolicy] = prop(
        "Members to remove. Later names make up the count.", default=[], update_allowed=True
    )
    removal_policies_mode: Literal["append", "update"] = prop(
        "Whether the policies add to the names removed so far, or take their place.",
        default="append",
        update_allowed=True,
    )

    attributes = {
        **ListAttributeGroup.attributes,
        "refs_map": Attribute("A map from each member's name to what `get_resource` gives."),
        "removed_rsrc_list": Attribute("The names that have been removed."),
    }

    def child(self, before: Before) -> Child:
        check_resource_limit(before, self.count, "count")
        matches = self._match_removals(before)
        removed = {name for name in matches.values() if name is not None}
        if self.removal_policies_mode == "append":
            removed.update(before.data.get("removed", ()))
        members = NumberedMembers(self._member_factory(), self.count, removed) if self.count else {}
        return Child(members, data={"removed": sorted(removed), "verdicts": matches})

    def adopt(self, members: Sequence[str]) -> Adopted:
        # Heat does not export the names that it has removed, but they have left gaps.
        present = set(members)
        last = min(max(map(number_of, present), default=0), len(present) + _MOST_GAPS)
        gaps = {str(number) for number in range(last)} - present
        entries = self._removals()
        named = {each for each in entries if number_of(each) >= 0} - present
        others = iter(sorted(gaps - named))  # for references, whose members are gone
        matches = {
            each: each if each in named else None if each in present else next(others, None)
            for each in dict.fromkeys(entries)
        }
        return Adopted({"removed": sorted(gaps | named), "verdicts": matches})

    def get_attribute(self, stack: After, name: str, *path: Json) -> Json:
        if name == "refs_map":
            return member_map(stack, path)
        if name == "removed_rsrc_list":
            return dig(stack.data.get("removed", []), path)
        return super().get_attribute(stack, name, *path)

    def _member_factory(self) -> Callable[[str], Member]:
        kind, metadata = self.resource_def.type, self.resource_def.metadata
        # A null counts as left out, so that a member template's own default applies.
        given = {
            key: each for key, each in self.resource_def.properties.items() if each is not None
        }
        fill = _index_substituter(given, self.index_var) or (lambda name: given)
        return lambda name: Member(kind, fill(name), metadata, (), ("resource_def", "properties"))

    def _removals(self) -> list[str]:
        return [str(each) for policy in self.removal_policies for each in policy.resource_list]

    def _match_removals(self, before: Before) -> Mapping[str, str | None]:
        """The member that each entry of the policies names, if any.

        The answers are kept. Otherwise the next run would find no member for a reference that it
        had removed, and would remove a new member for an entry that had named none.
        """
        entries = self._removals()
        if not entries or not (before.data or before.members):
            return {entry: entry for entry in entries}
        earlier: Mapping[str, str | None] = before.data.get("verdicts", {})
        if earlier.keys() == set(entries):
            return earlier
        names = {str(each.reference): name for name, each in before.members.items()}
        names |= {name: name for name in (*before.members, *before.data.get("removed", ()))}
        return {entry: earlier.get(entry) or names.get(entry) for entry in entries}


def _index_substituter(value: Json, variable: str) -> Callable[[str], Json] | None:
    """Return a function that replaces the variable with a name, or None if the value lacks it.

    The members share every part that lacks the variable, which saves memory in a large group.
    """
    if isinstance(value, str):
        return (lambda name: value.replace(variable, name)) if variable in value else None
    if not isinstance(value, dict | list):
        return None
    items = value.items() if isinstance(value, dict) else enumerate(value)
    substitutions = [
        (key, fill) for key, item in items if (fill := _index_substituter(item, variable))
    ]

    def filled(name: str) -> Json:
        copy = value.copy()
        for key, fill in substitutions:
            copy[key] = fill(name)
        return copy

    return filled if substitutions else None


class ResourceChain(ListAttributeGroup):
    """Resources of several types, made one after another with the same properties.

    They are named 0, 1, 2 and so on, and are read as a ResourceGroup's members are.
    """

    resources: list[str] = prop("The members' types, in order.", update_allowed=True)
    resource_properties: dict[str, Json] = prop(
        "The properties of every member.", default={}, partial=True
    )
    concurrent: bool = prop("Whether to make them all at once.", default=False)

    def child(self, before: Before) -> Child:
        members = {
            str(index): Member(
                kind,
                self.resource_properties,
                depends_on=(str(index - 1),) if index and not self.concurrent else (),
                origin=("resource_properties",),
            )
            for index, kind in enumerate(self.resources)
        }
        return Child(members)
