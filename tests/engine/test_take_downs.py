"""What is in the way of a create, an update or a delete is taken down, and brought back."""

import asyncio

import anyio
import pytest

from stoker import Conflict, InvalidInput
from stoker.plugin import Action, Refused, Resource, Verdict, prop
from tests.engine.support import failing, hot, of, ref, steps, thing
from tests.simulation.cloud import Cloud, RigidThing, Thing, WatchfulThing


@pytest.fixture(autouse=True)
def kinds(lab):
    lab.catalog.add_type("Sim::Rigid", RigidThing)
    lab.catalog.add_type("Sim::Watchful", WatchfulThing)


def rigid(extra=None, **properties):
    return of("Sim::Rigid", extra, **properties)


def watchful(extra=None, **properties):
    return of("Sim::Watchful", extra, **properties)


def tower(kind, shape, **extras):
    """A base with a key, something that cannot leave it, and on that something that can."""
    return hot(
        base=kind(key="k", shape=shape),
        fixed=kind(extras.get("fixed"), pinned=[ref("base")]),
        loose=kind(extras.get("loose"), uses=[ref("fixed")]),
    )


async def calls_of(lab, template, **options):
    lab.cloud.calls.clear()
    await lab.apply(template, **options)
    return [f"{action.lower()} {path}" for action, path in lab.cloud.calls]


async def refusal(lab, template, **options):
    lab.cloud.calls.clear()
    with pytest.raises((InvalidInput, Conflict)) as error:
        await lab.apply(template, **options)
    assert not lab.cloud.calls
    return str(error.value)


@pytest.mark.parametrize("kind", [rigid, watchful])
async def test_dependants_go_in_reverse_order_and_come_back_on_the_successor(lab, kind):
    await lab.apply(tower(kind, 2))
    before, plan = await lab.ids(), await lab.plan(tower(kind, 1))
    assert [(s.path, s.op, s.certain, s.deleted_for, s.released_for) for s in plan.destroys] == [
        ("base", "replace", True, "base", ""),
        ("fixed", "replace", True, "base", ""),
        ("loose", "update", True, "", "base"),
    ]
    assert await calls_of(lab, tower(kind, 1)) == [
        *("update loose", "delete fixed", "delete base"),
        *("create base", "create fixed", "update loose"),
    ]
    after = await lab.ids()
    assert (after["loose"], (await lab.fields("loose"))["uses"]) == (
        before["loose"],
        [after["fixed"]],
    )


@pytest.mark.parametrize(("path", "verb"), [("fixed", "replaced"), ("loose", "released")])
async def test_protection_covers_every_step(lab, path, verb):
    await lab.apply(tower(rigid, 0))
    await lab.engine.protect("s", path)
    assert f"{path} would be {verb}, but it is protected" in await refusal(lab, tower(rigid, 1))


async def test_a_retained_dependant_is_not_deleted(lab):
    retained = {"deletion_policy": "Retain"}
    await lab.apply(tower(rigid, 0))
    assert "it is retained" in await refusal(lab, tower(rigid, 1, fixed=retained))


async def test_a_policy_that_a_nested_stack_is_yet_to_record_is_not_overtaken(lab):
    def request(shape, policy):
        inner = hot(
            parameters={"on": {"type": "string"}},
            fixed=rigid({"deletion_policy": policy}, pinned=[{"get_param": "on"}]),
        )
        outer = hot(base=rigid(key="k", shape=shape), n=of("inner.yaml", on=ref("base")))
        return {"template": outer, "files": {"inner.yaml": inner}}

    await lab.apply(**request(0, "Delete"))
    assert "before its deletion_policy is in force" in await refusal(lab, **request(1, "Retain"))


async def test_nothing_goes_before_the_successor_has_passed_its_checks(lab, monkeypatch):
    async def refuse_create(self, ctx, proposal):
        if proposal.action is Action.CREATE:
            raise Refused("there is no such zone")

    await lab.apply(tower(watchful, 2))
    plan = await lab.plan(tower(watchful, 1))
    monkeypatch.setattr(WatchfulThing, "preflight", refuse_create)
    lab.cloud.calls.clear()
    assert "there is no such zone" in (await (await lab.engine.start(plan)).wait()).reason
    assert not lab.cloud.calls


async def test_a_strangers_object_refuses_the_plan(lab):
    await lab.apply(hot(base=watchful(key="k", shape=2)))
    fields = await lab.fields("base") | {"key": None, "uses": [(await lab.ids())["base"]]}
    stranger = lab.cloud.create("theirs", fields)
    for goal in (hot(base=watchful(key="k")), hot()):
        assert f"{stranger}, which this stack does not manage" in await refusal(lab, goal)


async def test_two_resources_trade_their_keys_in_place(lab):
    await lab.apply(hot(a=watchful(key="1"), b=watchful(key="2")))
    before, traded = await lab.ids(), hot(a=watchful(key="2"), b=watchful(key="1"))
    assert "would release b" in await refusal(lab, traded, no_destroy=True)
    assert await calls_of(lab, traded) == ["update b", "update a", "update b"]
    assert (await lab.ids(), (await lab.fields("a"))["key"]) == (before, "2")


async def test_a_trade_is_rolled_back(lab):
    await lab.apply(hot(a=watchful(key="1"), b=watchful(key="2")))
    before = await lab.ids()
    goal = hot(a=watchful(key="2"), b=watchful(key="1"), bad=failing("a", "b"))
    assert (await lab.attempt(goal, rollback=True)).status == "ROLLBACK_COMPLETE"
    assert (await lab.ids(), (await lab.fields("a"))["key"]) == (before, "1")


async def test_an_object_that_is_to_be_replaced_lets_go_and_so_outlasts_a_rollback(lab):
    await lab.apply(hot(a=watchful(key="1")))
    before, goal = await lab.ids(), hot(a=watchful(key="1"), bad=failing("a"))
    assert (await lab.attempt(goal, replace=["a"], rollback=True)).status == "ROLLBACK_COMPLETE"
    assert (await lab.ids(), (await lab.fields("a"))["key"]) == (before, "1")


async def test_a_holder_that_can_move_first_is_only_waited_for(lab):
    await lab.apply(hot(**{f"t{n}": watchful(key=f"k{n}") for n in range(4)}))
    shifted = hot(**{f"t{n}": watchful(key=f"k{n + 1}") for n in range(4)})
    calls = await calls_of(lab, shifted, no_destroy=True)
    assert calls == ["update t3", "update t2", "update t1", "update t0"]


async def test_a_waiter_fails_when_its_holder_cannot_move(lab):
    await lab.apply(hot(a=watchful(), b=watchful(key="k")))
    goal = hot(a=watchful(key="k"), bad=failing(), b=watchful({"depends_on": "bad"}))
    assert "a: it must wait for b, but bad failed" in (await lab.attempt(goal)).reason


async def test_members_of_different_batches_trade_without_deadlock(lab):
    def group(keys):
        member = of("member.yaml", keys=keys, index="%index%")
        policy = {"update_policy": {"rolling_update": {"max_batch_size": 1}}}
        return hot(g=of("OS::Heat::ResourceGroup", policy, count=3, resource_def=member))

    declared = {"keys": {"type": "comma_delimited_list"}, "index": {"type": "number"}}
    key = {"get_param": ["keys", {"get_param": "index"}]}
    files = {"member.yaml": hot(parameters=declared, t=watchful(key=key))}
    await lab.apply(group(["a", "b", "c"]), files=files)
    before = await lab.ids()
    await lab.apply(group(["b", "c", "a"]), files=files)
    assert await lab.ids() == before
    assert [(await lab.fields(f"g/{n}/t"))["key"] for n in range(3)] == ["b", "c", "a"]


async def test_a_dependant_may_not_lose_a_key_that_it_still_wants(lab):
    keeper = watchful({"depends_on": "a"}, key="k")
    await lab.apply(hot(a=watchful(), b=keeper))
    assert "a needs something that it has too" in await refusal(
        lab, hot(a=watchful(key="k"), b=keeper)
    )


async def test_what_stands_on_a_removed_object_lets_go_at_the_end(lab):
    guest = watchful({"depends_on": "first"}, role="guest")
    await lab.apply(hot(old=watchful(role="host"), first=thing({"depends_on": "old"}), guest=guest))
    goal = hot(new=watchful(role="host"), first=thing(), guest=guest)
    plan = await lab.plan(goal)
    assert [(step.path, step.harm) for step in plan.destroys] == [
        ("guest", "release"),
        ("old", "delete"),
    ]
    assert await calls_of(lab, goal) == ["create new", "update guest", "delete old", "update guest"]
    ids = await lab.ids()
    assert lab.cloud.get(ids["guest"]).host == ids["new"]


async def test_a_dependant_that_its_own_update_moves_away_is_not_listed(lab):
    await lab.apply(hot(old=watchful(), user=watchful(uses=[ref("old")])))
    plan = await lab.plan(hot(user=watchful()))
    assert [step.path for step in plan.destroys] == ["old"]


async def test_dependants_let_go_for_an_update_that_names_them(lab, monkeypatch):
    async def name_dependants(self, ctx, proposal):
        if proposal.action is Action.UPDATE and "size" in proposal.changed:
            return Verdict(dependants=lab.cloud.standing_on(proposal.current.id))
        return None

    def template(size):
        return hot(base=watchful(size=size), user=watchful(uses=[ref("base")]))

    await lab.apply(template(0))
    monkeypatch.setattr(WatchfulThing, "preflight", name_dependants)
    assert await calls_of(lab, template(1)) == ["update user", "update base", "update user"]


@pytest.mark.parametrize("goes_along", [True, False])
async def test_a_dependant_that_stays_is_read_again(lab, goes_along):
    class Database(RigidThing):
        async def handle_delete(self, ctx):
            await super().handle_delete(ctx)
            if goes_along:
                ctx.client(Cloud).vanish(before["schema"])

    def template(shape):
        return hot(db=of("Sim::Db", key="k", shape=shape), schema=thing({"depends_on": "db"}))

    lab.catalog.add_type("Sim::Db", Database)
    await lab.apply(template(0))
    before = await lab.ids()
    assert steps(await lab.plan(template(1))) == [("db", "replace"), ("schema", "replace?")]
    await lab.apply(template(1))
    after = await lab.ids()
    assert (after["schema"] != before["schema"]) == goes_along
    assert after["schema"] in lab.cloud.objects and (await lab.plan(template(1))).empty


async def test_a_key_that_a_newer_plugin_names_is_found_in_an_older_row(lab, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(Thing, "holds", lambda self: ())
        await lab.apply(hot(t=rigid(key="k")))
    assert await calls_of(lab, hot(t=rigid(key="k", shape=1))) == ["delete t", "create t"]


async def test_a_long_chain_of_dependants_is_read_again(lab):
    def template(shape):
        chain = {f"t{n}": thing({"depends_on": f"t{n - 1}"}) for n in range(1, 400)}
        return hot(t0=rigid(key="k", shape=shape), **chain)

    await lab.apply(template(0))
    assert await calls_of(lab, template(1)) == ["delete t0", "create t0"]


def controls(**resources):
    return [{"resource_registry": {"resources": resources}}]


@pytest.mark.parametrize(("path", "action"), [("fixed", "replace"), ("loose", "update")])
async def test_a_restriction_covers_a_take_down(lab, path, action):
    def request(shape):
        rules = controls(n={path: {"restricted_actions": action}})
        files = {"inner.yaml": tower(rigid, shape)}
        return {"template": hot(n=of("inner.yaml")), "files": files, "environments": rules}

    await lab.apply(**request(0))
    assert f"n/{path} is in the way, but it would be {action}d" in await refusal(lab, **request(1))


async def test_nothing_is_taken_down_while_a_dependant_waits_at_its_hook(lab):
    hooks = controls(loose={"hooks": "pre-update"})
    await lab.apply(tower(rigid, 0), environments=hooks)
    lab.cloud.calls.clear()
    run = await lab.engine.apply("s", tower(rigid, 1), environments=hooks)
    await anyio.sleep(60)
    assert not lab.cloud.calls
    await lab.engine.signal("s", "loose", {"unset_hook": "pre-update"})
    assert (await run.wait()).status == "UPDATE_COMPLETE"


async def test_a_restore_is_listed_as_the_replacement_of_the_newer_object(lab):
    def goal(shape, **more):
        return hot(base=thing(shape=shape), user=thing(more or None, uses=[ref("base")]))

    await lab.apply(goal(0))
    failing_goal = goal(1, depends_on="bad")
    failing_goal["resources"]["bad"] = failing("base")
    await lab.attempt(failing_goal)
    plan = await lab.plan(goal(0))
    assert [(each.path, each.op, each.harm) for each in plan.destroys] == [
        ("base", "restore", "replace")
    ]
    assert "would replace base" in await refusal(lab, goal(0), no_destroy=True)


async def test_a_refusal_is_checked_again_if_the_clean_up_has_been_at_work(lab, monkeypatch):
    async def look_slowly(self, ctx, proposal):
        is_taken = any(each.fields["key"] == "k" for each in lab.cloud.objects.values())
        await anyio.sleep(30)
        if proposal.action is Action.CREATE and is_taken and not proposal.managed("k"):
            raise Refused("someone else has the key")

    await lab.apply(hot(old=rigid(key="k")))
    monkeypatch.setattr(WatchfulThing, "preflight", look_slowly)
    await lab.apply(hot(new=watchful(key="k")))
    assert list(await lab.ids()) == ["new"]


async def test_a_verdict_is_asked_for_again_if_what_it_names_was_updated_meanwhile(lab):
    sizes = {}

    class Rule(Resource):
        """The size of `low` may not be above that of `high`."""

        role: str = prop("Which of the two it is.")
        size: int = prop("Its size.", update_allowed=True)

        async def preflight(self, ctx, proposal):
            if self.role == "high" or proposal.action is not Action.UPDATE:
                return None
            verdict = Verdict(conflicts=["high"] if self.size > sizes["high"] else [])
            await asyncio.sleep(10)  # the answer is on its way
            return verdict

        async def handle_create(self, ctx):
            sizes[self.role] = self.size
            return self.role

        async def handle_update(self, ctx, old):
            await asyncio.sleep(1)
            sizes[self.role] = self.size

    def rules(size):
        return hot(**{role: of("Sim::Rule", role=role, size=size) for role in ("low", "high")})

    lab.catalog.add_type("Sim::Rule", Rule)
    await lab.apply(rules(1))
    await lab.apply(rules(5))
    assert sizes == {"low": 5, "high": 5}
