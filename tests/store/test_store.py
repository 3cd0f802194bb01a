"""What every store promises."""

import anyio
import pytest

from stoker import Retention, StoreError
from stoker.ledger import stored
from stoker.ledger.records import Stack, new_id
from stoker.ledger.store import ChangeCounters, DetachedStack, LeaseLost, Writes
from tests.store.records import closed, content, events, new_stack, request, revision, row

ODD = "a'; DROP TABLE stacks; -- %s ? \\ é"


async def owned(store, name="web"):
    return await store.claim((await new_stack(store, name)).stack_id)


async def delete(store, lease, when):
    stack = (await store.stack(lease.stack_id)).copy(deleted=True, updated=when)
    await store.commit(lease, Writes(1, stack, events=events(1, 1)))


async def test_an_empty_ledger_has_nothing(store):
    assert await store.stacks(None) == await store.unfinished(None) == []
    assert await store.counters([]) == await store.counters(["x"]) == {}
    for name in ("x", ODD, "a\0b"):
        assert await store.find("default", name) is None
        assert await store.load(name) is await store.request(name) is None
        assert await store.locate(name) is await store.draft(name, name) is None


async def test_names_live_in_namespaces(store):
    later = (await new_stack(store, ODD, ODD, created=2.0)).stack_id
    earlier = (await new_stack(store, ODD, "default", created=1.0)).stack_id
    assert (await store.find(ODD, ODD)).id == (await store.find(ODD, later)).id == later
    assert await store.find("default", later) is None
    assert [each.id for each in await store.stacks(None)] == [earlier, later]
    assert [each.id for each in await store.unfinished(ODD)] == [later]


async def test_stacks_are_picked_and_listed_by_name(store):
    await delete(store, await owned(store, "a"), 5.0)
    for name in ("d", "c", "b"):
        await new_stack(store, name)
    await new_stack(store, "a", "other")
    assert await store.names("default", 2) == ["b", "c"]
    picked = await store.stacks("default", deleted=True, names=["a", "c", ODD, "a\0b"])
    assert sorted(each.name for each in picked) == ["a", "c"]
    assert await store.stacks("default", names=["a"]) == await store.stacks(None, names=[]) == []


async def test_a_deleted_stack_gives_up_its_name_and_keeps_its_id(store):
    lease = await owned(store)
    await delete(store, lease, 5.0)
    assert await store.find("default", "web") is None
    assert (await store.find("default", lease.stack_id)).deleted
    assert (await new_stack(store)).stack_id != lease.stack_id
    assert [len(await store.stacks(None, deleted=both)) for both in (False, True)] == [1, 2]
    await store.release(lease)


async def test_racing_creates_reach_one_stack_in_one_order(database):
    stores, posted = [database.open() for _ in range(3)], []

    async def post(store):
        posted.append(await new_stack(store))

    async with anyio.create_task_group() as tasks:
        for store in stores * 5:
            tasks.start_soon(post, store)
    (stack,) = await stores[0].stacks(None)
    inbox = await stores[0].requests(stack.id)
    assert [each.number for each in inbox] == list(range(1, 16))
    assert {each.id: each.number for each in inbox} == {each.id: each.number for each in posted}


async def test_the_inbox_holds_what_is_open(store):
    first = await new_stack(store)
    second = await store.post(request(first.stack_id))
    lease = await store.claim(first.stack_id)
    await store.commit(lease, Writes(0, requests=[closed(first)]))
    assert [each.id for each in await store.requests(first.stack_id, only_open=True)] == [second.id]
    assert [each.id for each in await store.requests(first.stack_id)] == [first.id, second.id]
    assert len(await store.unfinished(None)) == 1
    await store.commit(lease, Writes(2, requests=[closed(second)], events=events(1, 2)))
    assert await store.unfinished(None) == []
    assert await store.counters([first.stack_id]) == {
        first.stack_id: ChangeCounters(requests=4, events=2)
    }
    await store.release(lease)


async def test_a_request_needs_its_stack(store):
    with pytest.raises(StoreError, match="left the state"):
        await store.post(request("gone"))


async def test_a_new_stacks_request_never_reaches_another_namespace(store):
    theirs = await new_stack(store, namespace="theirs")
    same_id = Stack(id=theirs.stack_id, namespace="ours", name="web", created=2.0)
    with pytest.raises(StoreError, match="taken"):
        await store.post(request(same_id.id), None, same_id)
    assert [each.id for each in await store.requests(theirs.stack_id)] == [theirs.id]


async def test_a_request_that_is_posted_again_stays_as_it_was(store):
    stack = Stack(id=new_id(), namespace="default", name="web", created=1.0)
    asked = request(stack.id)
    lease = await store.claim((posted := await store.post(asked, None, stack)).stack_id)
    await store.commit(lease, Writes(0, requests=[closed(posted)]))
    before = await content(store)
    assert vars(await store.post(asked, None, stack)) == vars(closed(posted))
    assert await content(store) == before
    await store.release(lease)


async def test_rows_and_events_come_back_as_they_were_written(store):
    lease = await owned(store)
    data = {ODD: ["\0", "\ud800", 2**70, 0.1, None, True]}
    kept = row(lease.stack_id, "kept", data=data, nested=True, physical_id="inner")
    dropped = row(lease.stack_id, "dropped")
    await store.commit(lease, Writes(3, rows=[kept.copy(data={}), dropped], events=events(1, 3)))
    await store.commit(lease, Writes(5, rows=[kept], dropped=[dropped.id], events=events(4, 5)))
    stack, rows, *_ = await store.load(lease.stack_id)
    assert (stack.last_event, [vars(each) for each in rows]) == (5, [vars(kept)])
    assert await store.events(stack.id, after=1, limit=3) == events(2, 4)
    assert (await store.locate("inner"))[0].id == stack.id
    await store.release(lease)


async def test_a_commit_is_whole_or_nothing(store):
    lease = await owned(store)
    before = await content(store)
    unwritable = [events(1, 1)[0]._replace(reason=object())]
    with pytest.raises(TypeError):
        await store.commit(lease, Writes(1, rows=[row(lease.stack_id, "a")], events=unwritable))
    assert await content(store) == before
    await store.release(lease)


async def test_a_commit_may_be_repeated(store):
    lease = await owned(store)
    child = Stack(id="child", namespace="default", name="web", created=2.0, goal="r")
    member = row("child", "member")
    detached = [DetachedStack(child, [member], revision())]
    writes = Writes(2, rows=[row(lease.stack_id, "a")], events=events(1, 2), detached=detached)
    await store.commit(lease, writes)
    assert (await store.stack("child")).name == "web-child"  # its own name was taken
    assert await store.revision("child", "r") == revision()

    childs = await store.claim("child")
    await store.commit(childs, Writes(0, dropped=[member.id]))
    before = await content(store)
    await store.commit(lease, writes)
    assert await content(store) == before
    await store.release(lease)
    await store.release(childs)


async def test_a_stack_has_one_owner(database):
    ours, theirs = database.open(), database.open()
    stack_id = (await new_stack(ours)).stack_id
    assert not await theirs.is_owned(stack_id)
    lease = await ours.claim(stack_id)
    assert ours.is_fresh(lease)
    assert await ours.claim(stack_id) is await theirs.claim(stack_id) is None
    assert await ours.is_owned(stack_id)
    assert await theirs.is_owned(stack_id)
    await ours.release(lease)
    assert not await theirs.is_owned(stack_id)
    assert await theirs.claim("no-such-stack") is None
    assert not await ours.is_owned("no-such-stack")


async def test_an_earlier_owner_is_fenced(database):
    ours, theirs = database.open(), database.open()
    old = await owned(ours)
    await ours.release(old)
    new = await theirs.claim(old.stack_id)
    before = await content(theirs)
    with pytest.raises(LeaseLost):
        await ours.commit(old, Writes(1, rows=[row(old.stack_id, "a")], events=events(1, 1)))
    with pytest.raises(LeaseLost):
        await ours.prune(old, Retention(0, 0, 0, 0), (), 10.0)
    assert await content(theirs) == before
    await theirs.release(new)


async def test_pruning_keeps_the_latest_the_open_and_what_is_in_use(store):
    still_open = await new_stack(store)
    stack_id = still_open.stack_id
    goals = [await store.post(request(stack_id, revision=key), revision(key)) for key in "abcd"]
    signals = [await store.post(request(stack_id)) for _ in range(3)]
    lease = await store.claim(stack_id)
    done = [closed(each) for each in goals + signals]
    await store.commit(lease, Writes(9, requests=done, events=events(1, 9)))

    await store.prune(lease, Retention(goals=2, requests=1, events=4, history=0), {"a"}, 0.0)
    kept = [still_open, *goals[2:], signals[2]]
    assert [each.id for each in await store.requests(stack_id)] == [each.id for each in kept]
    assert [key for key in "abcd" if await store.revision(stack_id, key)] == ["a", "c", "d"]
    assert await store.events(stack_id, 0, 100) == events(6, 9)
    await store.release(lease)


async def test_pruning_drops_old_drafts_and_deleted_stacks(store):
    leases = [await owned(store, name) for name in ("old", "recent", "live")]
    await delete(store, leases[0], 10.0)
    await delete(store, leases[1], 60.0)
    for text, when in [("old", 10.0), ("again", 10.0), ("again", 60.0)]:
        await store.save_draft("default", revision(text), when)

    await store.prune(leases[2], Retention(seconds=50), (), 100.0)
    assert {each.name for each in await store.stacks(None, deleted=True)} == {"recent", "live"}
    assert [len(await store.events(each.stack_id, 0, 9)) for each in leases[:2]] == [0, 1]
    assert await store.draft("default", stored.revision_id(revision("old"))) is None
    assert await store.draft("default", stored.revision_id(revision("again"))) == revision("again")
    assert await store.draft("other", stored.revision_id(revision("again"))) is None
    for lease in leases:
        await store.release(lease)


async def test_a_closed_store_opens_again(store):
    stack_id = (await new_stack(store)).stack_id
    await store.aclose()
    lease = await store.claim(stack_id)
    assert await store.is_owned(stack_id)
    await store.release(lease)
