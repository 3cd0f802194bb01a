"""What a type's `preflight` can say, and what a plan and its run make of that."""

import pytest

from stoker import Conflict, InvalidInput, Plan
from stoker.plugin import UNKNOWN, Action, Attribute, Busy, NotFound, Refused, Verdict
from tests.engine.support import attr, failing, hot, of, ref, steps, thing
from tests.simulation.cloud import Thing


@pytest.fixture
def asked(lab):
    """Registers `Sim::Asked`. Set `answer` to a function of the proposal."""

    class Asked(Thing):
        proposals = []

        @staticmethod
        def answer(proposal):
            return None

        async def preflight(self, ctx, proposal):
            Asked.proposals.append(proposal)
            return Asked.answer(proposal)

    lab.catalog.add_type("Sim::Asked", Asked)
    return Asked


def one(extra=None, **properties):
    return of("Sim::Asked", extra, **properties)


def on(action, result):
    def answer(proposal):
        if proposal.action is action and isinstance(result, Exception):
            raise result
        return result if proposal.action is action else None

    return answer


async def refusal(lab, template, **options):
    calls = len(lab.cloud.calls)
    with pytest.raises((InvalidInput, Conflict)) as error:
        await lab.apply(template, **options)
    assert len(lab.cloud.calls) == calls
    return str(error.value)


async def test_it_is_asked_only_about_what_is_new_changed_removed_or_refreshed(lab, asked):
    async def actions(template, **options):
        asked.proposals.clear()
        await lab.plan(template, **options)
        return sorted(each.action for each in asked.proposals)

    await lab.apply(hot(t=one()))
    assert await actions(hot(t=one())) == []
    assert await actions(hot(t=one()), refresh=True) == ["UPDATE"]
    assert await actions(hot(t=one(size=1))) == ["UPDATE"]
    assert await actions(hot(t=one(shape=1))) == ["CREATE", "DELETE", "UPDATE"]
    assert await actions(hot(u=one())) == ["CREATE", "DELETE"]


async def test_it_gets_the_row_and_the_unknown_values(lab, asked):
    await lab.apply(hot(t=one(size=1)))
    await lab.plan(hot(new=thing(), t=one(size=2, pinned=[ref("new")])))
    update = next(each for each in asked.proposals if each.action is Action.UPDATE)
    assert (update.values["size"], update.values["pinned"]) == (2, [UNKNOWN])
    assert (update.changed, update.forcing) == ({"size", "pinned"}, {"pinned"})
    assert (update.current.id, update.current.resource.size) == ((await lab.ids())["t"], 1)


async def test_a_new_spelling_changes_nothing_and_is_asked_about_once(lab, asked):
    await lab.apply(hot(t=one(), user=thing(pinned=[ref("t")])))
    asked.answer, calls = on(Action.UPDATE, Verdict(changed=())), len(lab.cloud.calls)
    respelt = hot(t=one(shape=1), user=thing(pinned=[ref("t")]))
    assert (await lab.plan(respelt)).empty
    await lab.apply(respelt)
    asked.proposals.clear()
    assert (await lab.plan(respelt)).empty
    assert (len(lab.cloud.calls), asked.proposals) == (calls, [])


async def test_a_handler_is_not_shown_a_new_spelling_as_a_change(lab, asked):
    await lab.apply(hot(t=one()))
    asked.answer = on(Action.UPDATE, Verdict(changed=["size"]))
    await lab.apply(hot(t=one(size=1, shape=1)))
    assert {key: (await lab.fields("t"))[key] for key in ("size", "shape")} == {
        "size": 1,
        "shape": 0,
    }


async def test_an_unknown_value_is_never_taken_for_a_spelling(lab, asked):
    await lab.apply(hot(t=one()))
    asked.answer = on(Action.UPDATE, Verdict(changed=()))
    plan = await lab.plan(hot(new=thing(), t=one(pinned=[ref("new")])))
    assert steps(plan) == [("new", "create"), ("t", "replace?")]


@pytest.mark.parametrize("verdict", [Verdict(forcing=["size"]), Verdict(replace="it is full")])
async def test_it_can_force_a_replacement(lab, asked, verdict):
    await lab.apply(hot(t=one()))
    before, asked.answer = await lab.ids(), on(Action.UPDATE, verdict)
    plan = await lab.plan(hot(t=one(size=1)))
    assert steps(plan) == [("t", "replace")]
    assert plan.steps[0].differences[0].forces_replacement == bool(verdict.forcing)
    await (await lab.engine.start(plan)).outputs()
    assert await lab.ids() != before


async def test_its_attributes_make_the_plan_exact(lab, asked):
    def template(note):
        return hot(t=one(note=note), user=thing(shape=attr("t", "size")))

    await lab.apply(template("a"))
    assert steps(await lab.plan(template("b"))) == [("t", "update"), ("user", "replace?")]
    asked.answer = on(Action.UPDATE, Verdict(attributes={"size": 0}))
    assert steps(await lab.plan(template("b"))) == [("t", "update")]


@pytest.mark.parametrize(
    ("action", "template"),
    [
        (Action.CREATE, hot(t=one(shape=1))),
        (Action.UPDATE, hot(t=one(size=1))),
        (Action.DELETE, hot()),
    ],
)
async def test_an_action_that_is_bound_to_fail_refuses_the_plan(lab, asked, action, template):
    await lab.apply(hot(t=one()))
    asked.answer = on(action, Refused("there is no room"))
    assert "there is no room" in await refusal(lab, template)


async def test_what_an_earlier_step_may_make_is_only_warned_of(lab, asked):
    asked.answer = on(Action.CREATE, NotFound("there is no such pool"))
    plan = await lab.plan(hot(pool=thing(), t=one({"depends_on": "pool"})))
    assert "there is no such pool" in plan.warnings[0].message


async def test_a_refusal_does_not_quote_a_secret(lab, asked):
    asked.answer = on(Action.CREATE, Refused("hunter22 is too weak"))
    hidden = {"p": {"type": "string", "hidden": True, "default": "hunter22"}}
    said = await refusal(lab, hot(parameters=hidden, t=one(note={"get_param": "p"})))
    assert "is too weak" in said and "hunter22" not in said


async def test_a_warning_masks_a_secret_that_was_read_after_an_earlier_warning(lab, asked):
    class Vault(Thing):
        attributes = {"token": Attribute("It rotates.", live=True, secret=True)}
        token = "first-token"

        async def get_attributes(self, ctx):
            return {"token": Vault.token}

    def answer(proposal):
        raise Busy("second-token is throttled" if proposal.action is Action.DELETE else "later")

    lab.catalog.add_type("Sim::Vault", Vault)
    kept = {"v": of("Sim::Vault"), "reader": thing({"depends_on": "t"}, note=attr("v", "token"))}
    await lab.apply(hot(t=one(), old=one(), **kept))
    Vault.token, asked.answer = "second-token", answer
    plan = await lab.plan(hot(t=one(size=1), **kept))
    assert [each.message for each in plan.warnings] == [
        "t could not be checked: later",
        "old could not be checked: ****** is throttled",
    ]


async def test_an_outage_warns_and_the_run_is_still_held_to_the_plan(lab, asked):
    await lab.apply(hot(t=one()))
    asked.answer = on(Action.UPDATE, Busy("come back later"))
    plan = await lab.plan(hot(t=one(size=1)))
    assert plan.warnings[0].message == "t could not be checked: come back later"
    asked.answer = on(Action.UPDATE, Verdict(erases="its disk"))
    result = await (await lab.engine.start(plan, exact=False)).wait()
    assert "it would be erased, but the plan did not list that" in result.reason
    assert (await lab.fields("t"))["size"] == 0


@pytest.mark.parametrize("nonsense", [True, Verdict(changed="size"), Verdict(forcing=["sise"])])
async def test_a_verdict_that_makes_no_sense_fails_its_resource(lab, asked, nonsense):
    await lab.apply(hot(t=one()))
    asked.answer = on(Action.UPDATE, nonsense)
    assert (await lab.attempt(hot(t=one(size=1)))).reason.startswith("t: preflight ")


async def test_a_possible_replacement_says_what_an_update_would_erase(lab, asked):
    retained = {"deletion_policy": "Retain"}  # so a replacement would lose nothing
    await lab.apply(hot(t=one(retained)))
    asked.answer = on(Action.UPDATE, Verdict(erases="its disk"))
    plan = await lab.plan(hot(new=thing(), t=one(retained, size=1, shape=attr("new", "size"))))
    assert [(e.op, e.certain, e.erases) for e in plan.destroys] == [("replace", False, "its disk")]
    assert not (await lab.plan(hot(t=one(retained, shape=1)))).steps[0].erases


async def test_an_update_that_loses_data_is_destruction(lab, asked):
    await lab.apply(hot(t=one()))
    asked.answer, goal = on(Action.UPDATE, Verdict(erases="its disk")), hot(t=one(size=1))
    plan = Plan.from_json((await lab.plan(goal)).to_json())
    assert [(step.op, step.erases) for step in plan.destroys] == [("update", "its disk")]
    assert "would erase t" in await refusal(lab, goal, no_destroy=True)
    await lab.engine.protect("s", "t")
    assert "t would be erased, but it is protected" in await refusal(lab, goal)
    await lab.engine.protect("s", "t", protected=False)
    await lab.apply(goal)
    assert (await lab.fields("t"))["size"] == 1


async def test_an_import_may_not_erase_under_a_guard(lab, asked):
    await lab.apply(hot(t=one({"deletion_policy": "Retain"}, size=1)))
    imports = await lab.ids()
    await lab.apply(hot())
    asked.answer, goal = on(Action.UPDATE, Verdict(erases="its disk")), hot(t=one(size=2))
    assert "would erase t" in await refusal(lab, goal, imports=imports, no_destroy=True)
    await lab.engine.protect("s")
    assert "would be erased" in await refusal(lab, goal, imports=imports)


async def test_an_import_uses_the_types_spelling_of_the_id(lab, asked):
    await lab.apply(hot(t=one()))
    asked.answer = on(Action.ADOPT, Verdict(id=(await lab.ids())["t"]))
    assert "is t already" in await refusal(lab, hot(t=one(), u=one()), imports={"u": "alias"})


async def test_a_rollback_does_not_replace_what_the_plan_only_updated(lab, asked):
    def answer(proposal):
        shrinks = proposal.action is Action.UPDATE and proposal.values["size"] == 1
        return Verdict(forcing=["size"]) if shrinks else None

    await lab.apply(hot(t=one(size=1)))
    before, asked.answer = (await lab.ids())["t"], answer
    result = await lab.attempt(hot(t=one(size=2), bad=failing("t")), rollback=True)
    assert (result.status, (await lab.ids())["t"]) == ("ROLLBACK_FAILED", before)


async def test_an_update_that_finds_its_object_gone_does_not_block(lab):
    await lab.apply(hot(t=thing()))
    lab.cloud.vanish((await lab.ids())["t"])
    result = await lab.attempt(hot(t=thing(size=1)))
    assert "it has vanished" in result.reason and "--refresh" in result.reason
    await lab.apply(hot(t=thing(size=1)), no_destroy=True)
    assert (await lab.fields("t"))["size"] == 1


async def test_a_plan_that_finds_an_object_gone_makes_it_again(lab, asked):
    await lab.apply(hot(t=one()))
    lab.cloud.vanish((await lab.ids())["t"])
    asked.answer = on(Action.UPDATE, NotFound("404"))
    plan = await lab.plan(hot(t=one(size=1)))
    assert (steps(plan), plan.destroys) == ([("t", "replace")], ())
    assert "--refresh" in plan.warnings[0].message
    await (await lab.engine.start(plan)).outputs()
    assert (await lab.fields("t"))["size"] == 1


async def test_a_404_for_something_else_is_not_taken_for_vanishing(lab, asked):
    await lab.apply(hot(t=one()))
    asked.answer = on(Action.UPDATE, NotFound("there is no such flavor"))
    assert "there is no such flavor" in await refusal(lab, hot(t=one(size=1)))


async def test_an_object_is_not_deleted_while_another_resource_makes_it_external(lab):
    await lab.apply(hot(a=thing()))
    external = thing({"external_id": (await lab.ids())["a"]})
    assert "use --move a=b" in await refusal(lab, hot(b=external))
    await lab.apply(hot(b=external), moves={"a": "b"})
    assert len(lab.cloud.objects) == 1


async def test_another_external_id_is_refused_by_the_plan(lab):
    await lab.apply(hot(a=thing()))
    assert "external_id" in await refusal(lab, hot(a=thing({"external_id": "other"})))


async def test_it_is_told_of_the_stacks_objects_and_of_secrets(lab, asked):
    def answer(proposal):
        names = ids["stays"], "k", "nobody's"
        seen.append([proposal.secret, *([p.id for p in proposal.managed(n)] for n in names)])

    await lab.apply(hot(stays=thing(key="k")))
    ids, seen, asked.answer = await lab.ids(), [], answer
    hidden = {"p": {"type": "string", "default": "s3cret", "hidden": True}}
    await lab.plan(hot(None, hidden, stays=thing(key="k"), t=one(note={"get_param": "p"})))
    assert seen == [[{"note"}, [ids["stays"]], [ids["stays"]], []]]


async def test_an_object_that_a_change_outdates_is_updated_after_it(lab, asked):
    def template(size):
        return hot(t=one(size=size), follower=thing({"depends_on": "t"}))

    await lab.apply(template(0))
    asked.answer = on(Action.UPDATE, Verdict(outdates={(await lab.ids())["follower"]: ["note"]}))
    plan = await lab.plan(template(1))
    assert (sorted(steps(plan)), plan.destroys) == ([("follower", "update"), ("t", "update")], ())
    lab.cloud.calls.clear()
    await lab.apply(template(1))
    assert lab.cloud.calls == [(Action.UPDATE, "t"), (Action.UPDATE, "follower")]
    assert (await lab.plan(template(1))).empty


async def test_a_refusal_does_not_quote_the_secret_that_is_being_changed(lab, asked):
    def answer(proposal):
        if proposal.action is Action.UPDATE:
            raise Refused(f"cannot log in with {proposal.current.resource.key}")

    hidden = {"word": {"type": "string", "hidden": True}}
    template, asked.answer = hot(parameters=hidden, t=one(key={"get_param": "word"})), answer
    await lab.apply(template, parameters={"word": "the-old-one"})
    message = await refusal(lab, template, parameters={"word": "the-new-one"})
    assert "cannot log in with" in message
    assert "the-old-one" not in message


async def test_the_short_form_only_warns_if_the_plan_creates_something_first(lab):
    class Child(Thing):
        async def preflight(self, ctx):
            raise Refused("its parent does not exist")

    lab.catalog.add_type("Sim::Child", Child)
    assert "its parent does not exist" in await refusal(lab, hot(c=of("Sim::Child")))
    plan = await lab.plan(hot(p=thing(), c=of("Sim::Child", {"depends_on": "p"})))
    assert "its parent does not exist" in plan.warnings[0].message
