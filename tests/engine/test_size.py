"""No small request makes a large stack, however its values multiply."""

import anyio
import pytest

from stoker import InvalidInput, Limits, Rejected
from stoker.plugin import Attribute, Resource
from tests.engine.support import attr, hot, many, of, ref, thing, value

LIMITS = Limits(stack_size=200_000, signal_size=20_000)
TEXT = "x" * 10_000
GROWN = {"str_replace": {"template": "A" * 100, "params": {"A": "x" * 100}}}
MEMBER = {"type": "m.yaml"}


@pytest.fixture
def small(lab):
    return lab.engine.tenant("default", limits=LIMITS, share_credentials=True)


def group(count, member):
    return of("OS::Heat::ResourceGroup", count=count, resource_def=member)


def deployment(**more):
    return of("OS::Heat::SoftwareDeployment", config=ref("c"), server="s", **more)


PLANNED = {
    "resources": lambda n: (hot(**{f"v{i}": value(GROWN) for i in range(n)}), None),
    "properties": lambda n: (
        hot(v=of("OS::Heat::None", **{f"p{i}": GROWN for i in range(n)})),
        None,
    ),
    "outputs": lambda n: (hot({f"o{i}": GROWN for i in range(n)}), None),
    "members": lambda n: (many(n, value(f"%index%{TEXT}")), None),
    "a chain": lambda n: (
        hot(c=of("OS::Heat::ResourceChain", resources=["m.yaml"] * n)),
        hot(v=value(GROWN)),
    ),
    "repeat": lambda n: (
        many(n, MEMBER),
        hot(v=value({"repeat": {"for_each": {"A": [*"abcdefghij"] * 10}, "template": [{}]}})),
    ),
    "metadata": lambda n: (many(n, MEMBER), hot(v=thing({"metadata": {"m": GROWN}}))),
    "nested outputs": lambda n: (many(n, MEMBER), hot({"o": GROWN})),
    "defaults": lambda n: (many(n, MEMBER), hot({}, {"p": {"type": "string", "default": TEXT}})),
    "descriptions": lambda n: (many(n, MEMBER), hot() | {"description": TEXT}),
    "names": lambda n: (hot(**{TEXT: group(n, value(1))}), None),
    "attributes": lambda n: (
        hot(v=value(GROWN), **{f"w{i}": value(attr("v", "value")) for i in range(n)}),
        None,
    ),
    "yaql": lambda n: (
        many(n, MEMBER),
        hot(v=value({"yaql": {"expression": "$.data", "data": TEXT}})),
    ),
}


@pytest.mark.parametrize("way", PLANNED)
async def test_a_plan_refuses_values_that_multiply(lab, small, way):
    (few, member), (lots, _) = PLANNED[way](5), PLANNED[way](40)
    files = {"m.yaml": member} if member else {}
    with pytest.raises(InvalidInput, match='limit "stack_size" of 200,000'):
        await small.apply("s", lots, files=files)
    assert await small.stacks() == []
    await (await small.apply("s", few, files=files)).outputs()


async def test_small_resources_do_not_count(small):
    await (await small.apply("s", many(1000, value("%index%" + "x" * 300)))).outputs()


async def test_a_resource_that_may_not_exist_cannot_cut_a_plan_short(small):
    inner = hot(parameters={"p": {"type": "string"}}, g=group(40, value(TEXT)) | {"condition": "c"})
    inner["conditions"] = {"c": {"equals": [{"get_param": "p"}, "a"]}}
    template = hot(t=thing(), m=of("m.yaml", p=ref("t")))
    with pytest.raises(InvalidInput, match="stack_size"):
        await small.plan("s", template, files={"m.yaml": inner})


class Verbose(Resource):
    attributes = {"text": Attribute("A long text.")}

    async def get_attributes(self, ctx):
        return {"text": TEXT}


CONFIG = of("OS::Heat::SoftwareConfig", config=TEXT)
AT_RUN_TIME = {
    "values": hot(v=of("Sim::Verbose"), g=group(40, of("OS::Heat::None", p=attr("v", "text")))),
    "outputs": hot({f"o{i}": attr("v", "text") for i in range(40)}, v=of("Sim::Verbose")),
    "attributes": many(40, of("Sim::Verbose")),
    "deployments": hot(c=CONFIG, g=group(40, deployment(signal_transport="NO_SIGNAL"))),
    "messages": hot(
        c=CONFIG, g=group(40, of("OS::Heat::MultipartMime", parts=[{"config": ref("c")}]))
    ),
    "inputs": hot(
        c=of("OS::Heat::StructuredConfig", config={"a": [{"get_input": "i"}] * 40}),
        d=deployment(input_values={"i": TEXT}) | {"type": "OS::Heat::StructuredDeployment"},
    ),
}


@pytest.mark.parametrize("way", AT_RUN_TIME)
async def test_a_run_stops_at_what_its_plan_could_not_see_and_can_be_deleted(lab, small, way):
    lab.catalog.add_type("Sim::Verbose", Verbose)
    info = await (await small.apply("s", AT_RUN_TIME[way])).wait()
    assert info.status == "CREATE_FAILED" and 'limit "stack_size"' in info.reason
    held = [(each.data, each.attributes) for each in await small.resources("s", reveal=True)]
    assert len(str(held)) < 1.5 * LIMITS.stack_size
    await (await small.delete("s")).outputs()


async def test_a_message_is_refused_before_its_parts_are_all_built(lab, monkeypatch):
    monkeypatch.setattr("stoker_core.cloud_init._LONGEST_MESSAGE", 50_000)
    message = of("OS::Heat::MultipartMime", parts=[{"config": ref("c")}] * 6)
    assert "at most 50,000 characters" in (await lab.attempt(hot(c=CONFIG, m=message))).reason


async def test_a_stack_past_the_limit_still_runs_its_deployments_on_delete(lab, small):
    member = deployment(signal_transport="NO_SIGNAL", actions=["DELETE"])
    await lab.apply(hot(c=CONFIG, g=group(40, member)))
    await (await small.delete("s")).outputs()


async def test_a_signal_that_would_scale_past_the_limit_is_undone(small):
    pool = of("OS::Heat::AutoScalingGroup", min_size=1, max_size=99, resource=value(TEXT))
    up = of(
        "OS::Heat::ScalingPolicy",
        auto_scaling_group_id=ref("pool"),
        adjustment_type="exact_capacity",
        scaling_adjustment=99,
    )
    await (await small.apply("s", hot(pool=pool, up=up))).outputs()
    assert "stack_size" in (await (await small.signal("s", "up")).wait()).reason
    assert (await small.plan("s", existing=True)).empty


async def test_a_handle_keeps_only_so_much_of_its_signals(lab, small):
    await lab.apply(hot(h=of("OS::Heat::WaitConditionHandle")))
    with pytest.raises(Rejected, match='the signal is past the limit "signal_size"'):
        await small.signal("s", "h", {"data": TEXT * 3})
    for _ in range(5):
        await small.signal("s", "h", {"id": "same", "data": TEXT})
    with pytest.raises(Rejected, match='its signals would go past the limit "signal_size"'):
        await small.signal("s", "h", {"data": TEXT})
    with pytest.raises(Rejected, match="signal_size"):
        for _ in range(100):
            await small.signal("s", "h")
    await small.signal("s", "h", {"id": "same"})
    history = await lab.store.requests((await small.stack("s")).id)
    assert TEXT not in str([each.options for each in history])


async def test_only_so_many_signals_wait_in_the_inbox(lab, small):
    delay = of("OS::Heat::Delay", min_wait=100)
    await small.apply("s", many(1, delay))
    await lab.until("g/0", "CREATE_IN_PROGRESS")
    refusals = []

    async def send():
        try:
            await small.signal("s", "g", TEXT)
        except Rejected as error:
            refusals.append(str(error))

    with anyio.move_on_after(10):
        async with anyio.create_task_group() as tasks:
            for _ in range(5):
                tasks.start_soon(send)
    assert len(refusals) == 3 and all("are waiting" in each for each in refusals)


async def test_a_huge_error_is_shortened(lab):
    class Loud(Resource, effect_free=True):
        async def handle_create(self, ctx):
            raise ValueError(f"start {TEXT * 100} end")

    lab.catalog.add_type("Sim::Loud", Loud)
    reason = (await lab.attempt(hot(r=of("Sim::Loud")))).reason
    assert len(reason) < 10_000 and "start" in reason and reason.endswith("end")


async def test_an_external_id_is_bounded(lab):
    with pytest.raises(InvalidInput, match="at most 4,096 characters"):
        await lab.plan(hot(t=thing({"external_id": GROWN})))
