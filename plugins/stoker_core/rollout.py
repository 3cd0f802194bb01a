"""How a group's changes are cut into batches."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Annotated

from stoker.plugin import Batch, Before, Member, Range, Struct, prop
from stoker_core.members import NumberedMembers


class BatchPolicy(Struct):
    max_batch_size: Annotated[int, Range(min=1)] = prop("Members in one batch.", default=1)
    pause_time: Annotated[float, Range(min=0)] = prop("Seconds between batches.", default=0)


class RollingPolicy(BatchPolicy):
    min_in_service: Annotated[int, Range(min=0)] = prop(
        "Members that must stay in service. Spares are made where they are needed.", default=0
    )


def create_in_batches(
    policy: BatchPolicy, before: Before, members: Iterable[str], outdated: Collection[str]
) -> Iterator[Batch]:
    """Every member that an earlier attempt did not finish, in order."""
    done = {name for name, each in before.members.items() if each.healthy}.difference(outdated)
    return _with_pauses(policy, _split(policy, [name for name in members if name not in done]))


def update_in_batches(
    policy: BatchPolicy,
    before: Before,
    members: Mapping[str, Member],
    outdated: Collection[str],
    *,
    last_first: bool,
) -> Iterator[Batch]:
    """New members, then spares, then the outdated. A mere change of size is not batched."""
    changing = set(outdated)
    due = [name for name in members if name in changing]
    if not due:
        return iter(())
    if last_first:
        due.reverse()
    # Broken members go first: they serve nobody, and a bad definition then stops at them.
    due.sort(key=lambda name: before.members[name].healthy)

    batches = _split(policy, [name for name in members if name not in before.members])
    if isinstance(policy, RollingPolicy) and isinstance(members, NumberedMembers):
        serving = min(policy.min_in_service, len(members), len(before.members))
        lacking = serving + min(policy.max_batch_size, len(due)) - len(members)
        if lacking > 0:
            batches.append(Batch((), members.spares(lacking)))
    return _with_pauses(policy, batches + _split(policy, due))


def _split(policy: BatchPolicy, names: Sequence[str]) -> list[Batch]:
    size = policy.max_batch_size
    return [Batch(names[start : start + size]) for start in range(0, len(names), size)]


def _with_pauses(policy: BatchPolicy, batches: Iterable[Batch]) -> Iterator[Batch]:
    for index, batch in enumerate(batches):
        yield batch._replace(pause=policy.pause_time) if index else batch
