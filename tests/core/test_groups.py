import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.plugin import UNKNOWN, Action, Invalid, Member, NotFound, Peer
from stoker_core.groups import GroupPolicy, ResourceChain, ResourceGroup
from stoker_core.instance_groups import AwsAutoScalingGroup, AwsGroupPolicy, InstanceGroup
from stoker_core.launch import LaunchConfiguration
from stoker_core.members import NumberedMembers
from stoker_core.policies import AwsScalingPolicy, ScalingPolicy
from stoker_core.rollout import RollingPolicy, update_in_batches
from stoker_core.scaling import Adjustment, AutoScalingGroup
from tests.core.stubs import Context, after, before, created, make, problems

ANY = {"type": "T"}
seeded = settings(derandomize=True, deadline=None)


@seeded
@given(st.integers(0, 8), st.sets(st.integers(0, 12).map(str) | st.just("01")), st.integers(0, 3))
def test_numbered_members_behave_as_a_map(size, skipped, first):
    members = NumberedMembers(Member, size, skipped, first)
    free = [str(n) for n in range(first, 40) if str(n) not in skipped]
    assert list(members) == free[:size]
    assert [str(n) for n in range(40) if str(n) in members] == free[:size]
    assert list(members.spares(2)) == free[size : size + 2]


async def test_index_reaches_values_around_what_is_unknown():
    properties = {"%index%": ["n%index%", UNKNOWN], "absent": None, "same": {"a": 1}}
    group = await make(ResourceGroup, count=2, resource_def=ANY | {"properties": properties})
    assert [each.properties for each in group.child(before()).members.values()] == [
        {"%index%": [name, UNKNOWN], "same": {"a": 1}} for name in ("n0", "n1")
    ]


async def test_a_count_past_the_limit_is_refused():
    group = await make(ResourceGroup, count=10**30, resource_def=ANY)
    with pytest.raises(Invalid, match="limit"):
        group.child(before())


@pytest.mark.parametrize("mode", ["append", "update"])
async def test_a_removal_means_the_same_in_the_next_run(mode):
    group = await make(
        ResourceGroup,
        count=2,
        resource_def=ANY,
        removal_policies=[{"resource_list": ["ref-0", 2]}],
        removal_policies_mode=mode,
    )
    first = group.child(before("01", {"removed": []}))
    assert list(first.members) == ["1", "2"]
    assert group.child(before("12", first.data)) == first


async def test_batch_create_resumes_where_it_stopped():
    group = await make(ResourceGroup, count=5, resource_def=ANY)
    policy = await make(GroupPolicy, batch_create={"max_batch_size": 2, "pause_time": 3})
    state = before("012", broken="2", policy=policy, action=Action.CREATE)
    batches = group.batches(state, group.child(state), ["2"])
    assert [(each.members, each.pause) for each in batches] == [(["2", "3"], 0), (["4"], 3)]
    assert group.wants_batches(state)
    assert not group.wants_batches(state._replace(action=Action.UPDATE))


@seeded
@given(st.integers(1, 8), st.integers(1, 8), st.integers(1, 9), st.integers(0, 9))
def test_a_rollout_keeps_enough_in_service(had, size, batch_size, least):
    state, members = before([str(n) for n in range(had)]), NumberedMembers(Member, size, set())
    policy = RollingPolicy(max_batch_size=batch_size, min_in_service=least)
    outdated = [name for name in state.members if name in members]
    serving, reached = set(state.members), []
    for batch in update_in_batches(policy, state, members, outdated, last_first=True):
        touched = {*batch.members, *batch.spares}
        assert len(touched) <= batch_size
        assert len(serving - touched) >= min(least, had, size)
        serving |= touched
        reached += batch.members
    assert sorted(reached) == sorted(members)


def test_a_rollout_starts_with_the_broken():
    members = NumberedMembers(Member, 3, set())
    batches = update_in_batches(
        RollingPolicy(), before("012", broken="1"), members, "012", last_first=True
    )
    assert [each.members for each in batches] == [["1"], ["2"], ["0"]]


@pytest.mark.parametrize(("concurrent", "waits"), [(False, ("0",)), (True, ())])
async def test_chain(concurrent, waits):
    chain = await make(ResourceChain, resources=["A", "B"], concurrent=concurrent)
    assert chain.child(before()).members["1"].depends_on == waits


async def test_scaling_in_drops_the_broken_and_then_the_oldest_and_reuses_no_name():
    group = await make(AutoScalingGroup, resource=ANY, min_size=0, max_size=9)
    data = group.child(before(data={"capacity": 4})).data
    shrunk = group.child(before("0123", data | {"capacity": 2}, broken="2"))
    assert list(shrunk.members) == ["1", "3"]
    assert group.child(before("0123", shrunk.data)) == shrunk
    assert list(group.child(before("13", shrunk.data | {"capacity": 3})).members) == ["1", "3", "4"]


async def test_desired_capacity_returns_only_when_the_group_changes():
    sizes = {"min_size": 0, "max_size": 9, "desired_capacity": 2}
    group = await make(AutoScalingGroup, resource=ANY, **sizes)
    scaled = before("01", group.child(before()).data | {"capacity": 5}, old=group)
    assert len(group.child(scaled).members) == 5
    changed = await make(AutoScalingGroup, resource={"type": "U"}, **sizes)
    assert len(changed.child(scaled).members) == 2


@pytest.mark.parametrize(
    ("size", "percent", "step", "expected"),
    [(3, 10, None, 4), (3, -10, None, 2), (4, -70, None, 2), (2, 10, 3, 5), (0, 50, 2, 2)],
)
def test_percentages(size, percent, step, expected):
    assert Adjustment("percent_change_in_capacity", percent, step).applied_to(size) == expected


async def test_cooldown_holds_the_group_and_says_so():
    group = await make(AutoScalingGroup, resource=ANY, min_size=0, max_size=9, cooldown=60)
    policy = await make(
        ScalingPolicy,
        auto_scaling_group_id="g",
        adjustment_type="change_in_capacity",
        scaling_adjustment=2,
    )
    forward = await policy.handle_signal(Context(peers={"g": Peer("g", group, {}, {})}), None)
    ctx, sizes = Context(), []
    for seconds in (30, 30, 59, 1):
        ctx.time += seconds
        await group.handle_signal(ctx, forward.data)
        sizes.append(ctx.data.get("capacity", 0))
    assert sizes == [0, 2, 2, 4]
    assert ctx.said == [f"ignored a signal: the cooldown lasts another {n} s" for n in (30, 1)]
    with pytest.raises(NotFound):
        await policy.handle_signal(Context(), None)


@pytest.mark.parametrize(
    "data", [None, [], {}, {"adjustment_type": "exact_capacity", "scaling_adjustment": "many"}]
)
def test_a_malformed_adjustment_is_refused(data):
    with pytest.raises(Invalid):
        Adjustment.parse(data)


async def test_members_of_a_scaling_group_are_read_by_position():
    group = await make(AutoScalingGroup, resource=ANY, min_size=0, max_size=9)
    stack = after({"4": {"ip": "a"}, "7": {"ip": "b"}})
    assert group.get_attribute(stack, "resource.1.ip") == "b"
    assert group.get_attribute(stack, "resource.0") == "ref-4"
    for name in ("resource.2", "resource.x", "outputs", "ip"):
        with pytest.raises(NotFound):
            group.get_attribute(stack, name)


async def test_instances_come_from_the_launch_configuration():
    launch = await created(LaunchConfiguration, ImageId="i", InstanceType="f")
    common = {"LaunchConfigurationName": "lc", "AvailabilityZones": ["nova"]}
    group = await make(AwsAutoScalingGroup, MinSize=1, MaxSize=2, VPCZoneIdentifier=["s"], **common)
    (member,) = group.child(before(peer={"lc": launch}.get)).members.values()
    assert member[:2] == (
        "AWS::EC2::Instance",
        {"ImageId": "i", "InstanceType": "f", "SubnetId": "s"},
    )
    with pytest.raises(Invalid, match="launch configuration"):
        group.child(before())
    addresses = after({"0": {"PublicIp": "192.0.2.1"}, "1": {"PublicIp": None}})
    assert group.get_attribute(addresses, "InstanceList") == "192.0.2.1,0.0.0.0"
    refusal = await problems(InstanceGroup, Size=1, LoadBalancerNames=["lb"], **common)
    assert "LoadBalancerNames" in refusal


async def test_pause_time_is_a_duration():
    policy = await make(AwsGroupPolicy, AutoScalingRollingUpdate={"PauseTime": "PT1M30S"})
    assert policy.rolling.as_rolling().pause_time == 90
    assert "an hour" in await problems(
        AwsGroupPolicy, AutoScalingRollingUpdate={"PauseTime": "PT2H"}
    )


async def test_a_reference_outlasts_the_server_that_gave_it():
    policy = await make(
        AwsScalingPolicy,
        AutoScalingGroupName="g",
        AdjustmentType="ExactCapacity",
        ScalingAdjustment=1,
    )
    ctx = Context(signal_url="https://stoker.test/signal")
    await policy.handle_create(ctx)
    ctx.signal_url = None
    expected = {"AlarmUrl": None, "Reference": "https://stoker.test/signal"}
    assert await policy.get_attributes(ctx) == expected
