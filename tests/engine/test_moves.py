"""Moves, imports, external objects and protection: who holds an object, apart from its template."""

import pytest

from stoker import Conflict, InvalidInput, Missing
from tests.engine.support import attr, failing, hot, of, ref, steps, thing

FILES = {"inner.yaml": hot(t=thing(size=7)), "outer.yaml": hot(i=of("inner.yaml"))}
PLACES = {
    "t": hot(t=thing(size=7)),
    "u": hot(u=thing(size=7)),
    "i/t": hot(i=of("inner.yaml")),
    "o/i/t": hot(o=of("outer.yaml")),
}


def unmanaged_object(lab, **fields):
    plain = {"size": 0, "note": "", "uses": [], "zone": "zone-1", "shape": 0, "pinned": []}
    return lab.cloud.create("", plain | {"key": None} | fields)


@pytest.mark.parametrize(("old", "new"), [("t", "u"), ("t", "o/i/t"), ("o/i/t", "u"), ("i/t", "t")])
async def test_a_move_is_suggested_shown_and_replaces_nothing(lab, old, new):
    await lab.apply(PLACES[old], files=FILES)
    physical_id = (await lab.ids())[old]
    assert (await lab.plan(PLACES[new], files=FILES)).suggested_moves == {old: new}
    plan = await lab.plan(PLACES[new], files=FILES, moves={old: new})
    assert [(s.op, s.moved_from) for s in plan.steps if s.path == new] == [("keep", old)]
    await (await lab.engine.start(plan)).outputs()
    assert (await lab.ids())[new] == physical_id
    await lab.apply(PLACES[new], files=FILES, moves={old: new})  # as after a crash
    assert len(lab.cloud.calls) == 1


async def test_a_nested_stack_moves_whole(lab):
    await lab.apply(PLACES["i/t"], files=FILES)
    assert (await lab.plan(PLACES["o/i/t"], files=FILES)).suggested_moves == {"i": "o/i"}
    await lab.apply(PLACES["o/i/t"], files=FILES, moves={"i": "o/i"})
    assert len(lab.cloud.calls) == 1


async def test_two_resources_trade_names(lab):
    await lab.apply(hot(a=thing(shape=1), b=thing(shape=2)))
    await lab.apply(hot(a=thing(shape=2), b=thing(shape=1)), moves={"a": "b", "b": "a"})
    assert len(lab.cloud.calls) == 2


@pytest.mark.parametrize(
    ("moves", "error", "words"),
    [
        ({"tt": "u"}, Missing, 'did you mean "t"'),
        ({"t": "other"}, Conflict, "already"),
        ({"t": "other/x"}, Conflict, "not a nested stack"),
        ({"t": "typo"}, InvalidInput, 'no resource "typo"'),
    ],
)
async def test_a_move_that_makes_no_sense_changes_nothing(lab, moves, error, words):
    await lab.apply(hot(t=thing(), other=thing()))
    with pytest.raises(error, match=words):
        await lab.apply(hot(u=thing(), other=thing()), moves=moves)
    assert list(await lab.ids()) == ["other", "t"]


async def test_a_swap_is_not_made_again_when_a_failed_request_is_repeated(lab):
    await lab.apply(hot(a=thing(shape=1), b=thing(shape=2)))
    swapped, moves = {"a": thing(shape=2), "b": thing(shape=1)}, {"a": "b", "b": "a"}
    await lab.attempt(hot(**swapped, bad=failing("a", "b")), moves=moves)
    await lab.apply(hot(**swapped), moves=moves)
    assert len(lab.cloud.calls) == 2


async def test_an_import_is_shown_then_updated_and_owned(lab):
    physical_id = unmanaged_object(lab, size=1)
    plan = await lab.plan(hot(t=thing(size=2)), imports={"t": physical_id})
    assert steps(plan) == [("t", "import")]
    assert [each[:3] for each in plan.steps[0].differences] == [("size", 1, 2)]
    await (await lab.engine.start(plan)).outputs()
    assert lab.cloud.get(physical_id).fields["size"] == 2
    await lab.delete()
    assert not lab.cloud.objects


async def test_an_import_that_cannot_fit_is_refused(lab):
    with pytest.raises(InvalidInput, match="cannot be updated"):
        await lab.apply(hot(t=thing()), imports={"t": unmanaged_object(lab, shape=1)})
    with pytest.raises(InvalidInput, match="there is no nothing"):
        await lab.apply(hot(t=thing()), imports={"t": "nothing"})


async def test_a_rollback_does_not_delete_what_was_imported(lab):
    physical_id = unmanaged_object(lab)
    result = await lab.attempt(
        hot(new=thing(), bad=failing("new")), imports={"new": physical_id}, rollback=True
    )
    assert (result.status, await lab.ids()) == ("ROLLBACK_COMPLETE", {})
    assert list(lab.cloud.objects) == [physical_id]


async def test_an_external_object_is_read_and_never_changed(lab):
    physical_id = unmanaged_object(lab, size=4)
    template = hot(
        {"size": {"get_attr": ["t", "size"]}}, t=thing({"external_id": physical_id}, size=1)
    )
    assert await lab.apply(template) == {"size": 4}
    await lab.delete()
    assert (list(lab.cloud.objects), lab.cloud.calls) == ([physical_id], [])


async def test_an_object_becomes_external_and_is_taken_back(lab):
    await lab.apply(hot(t=thing()))
    ids = await lab.ids()
    await lab.apply(hot(t=thing({"external_id": ids["t"]})))
    assert steps(await lab.plan(hot())) == [("t", "retain")]
    assert steps(await lab.plan(hot(t=thing()))) == [("t", "import")]
    await lab.apply(hot(t=thing()))
    assert await lab.ids() == ids
    await lab.delete()
    assert not lab.cloud.objects


@pytest.mark.parametrize("protected", ["i/t", "i", ""])
async def test_nothing_gets_past_protection_until_it_is_lifted(lab, protected):
    await lab.apply(PLACES["i/t"], files=FILES)
    await lab.engine.protect("s", protected)
    for template, files, options in [
        (hot(j=of("inner.yaml")), FILES, {}),
        (hot(i=of("inner.yaml", {"condition": False})), FILES, {}),
        (PLACES["i/t"], {"inner.yaml": hot(t=thing(shape=1))}, {}),
        (PLACES["i/t"], FILES, {"replace": ["i"]}),
    ]:
        with pytest.raises(InvalidInput, match="is protected"):
            await lab.apply(template, files=files, **options)
    with pytest.raises(Conflict, match="--lift"):
        await lab.delete()
    await lab.apply(PLACES["i/t"], files={"inner.yaml": hot(t=thing(size=8))})
    await lab.engine.protect("s", protected, False)
    await lab.delete()
    assert not lab.cloud.objects


async def test_protection_stops_a_replacement_that_no_plan_could_foresee(lab):
    await lab.apply(hot(base=thing(), t=thing(pinned=[ref("base")])))
    await lab.engine.protect("s", "t")
    physical_id = (await lab.ids())["t"]
    result = await lab.attempt(hot(base=thing(shape=1), t=thing(pinned=[ref("base")])))
    assert "is protected" in result.reason
    assert (await lab.ids())["t"] == physical_id
    await lab.apply(hot(base=thing(), t=thing(pinned=[ref("base")])))
    assert len(lab.cloud.objects) == 2


async def test_replace_makes_a_new_object_of_the_same_properties(lab):
    await lab.apply(PLACES["i/t"], files=FILES)
    ids = await lab.ids()
    await lab.apply(existing=True, replace=["i/t"])
    assert [path for path, each in (await lab.ids()).items() if each != ids[path]] == ["i/t"]


async def test_protection_follows_a_resource_out_of_its_stack(lab):
    await lab.apply(PLACES["i/t"], files=FILES)
    await lab.engine.protect("s", "i")
    template, files = hot(i=of("inner.yaml"), t=thing(shape=1)), {"inner.yaml": hot()}
    with pytest.raises(InvalidInput, match="is protected"):
        await lab.apply(template, files=files, moves={"i/t": "t"})


@pytest.mark.parametrize("guard", ["protect", "Retain"])
async def test_a_guard_reaches_the_original_of_a_failed_replacement(lab, guard):
    await lab.apply(hot(db=thing()))
    physical_id = (await lab.ids())["db"]
    await lab.attempt(hot(db=failing()))
    if guard == "protect":
        await lab.engine.protect("s", "db")
        with pytest.raises(Conflict, match="is protected"):
            await lab.delete()
    else:
        await lab.apply(hot(db=thing({"deletion_policy": "Retain"}, shape=1)))
    assert physical_id in lab.cloud.objects


async def test_an_external_row_does_not_prevent_the_delete_of_an_object_that_the_stack_made(lab):
    await lab.apply(hot(a=thing()))
    await lab.apply(hot(a=thing(), b=thing({"external_id": (await lab.ids())["a"]})))
    await lab.delete()
    assert not lab.cloud.objects


async def test_recover_keeps_the_options_of_the_failed_request(lab):
    def template(size):
        return hot(
            a=thing(size=size), db=thing(shape=attr("a", "size")), new=thing({"depends_on": "db"})
        )

    await lab.apply(hot(a=thing(), db=thing()))
    ids, physical_id = await lab.ids(), unmanaged_object(lab)
    await lab.attempt(template(1), no_destroy=True, imports={"new": physical_id})
    with pytest.raises(Conflict, match="no-destroy forbids this plan, which would replace db"):
        await lab.engine.recover("s", agree=lambda plan: True)
    assert (await lab.ids())["db"] == ids["db"]
