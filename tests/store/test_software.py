"""The records of software configs and deployments, when several servers share a ledger."""

import asyncio

import pytest

from stoker import Conflict, Missing
from stoker.ledger.software import SoftwareKind

CONFIG, DEPLOYMENT = SoftwareKind.CONFIG, SoftwareKind.DEPLOYMENT


async def deployed(software):
    await software.add("demo", CONFIG, {"id": "c"}, 1.0)
    await software.add("demo", DEPLOYMENT, {"id": "d", "config_id": "c"}, 1.0)


async def test_records_are_kept_by_namespace_and_kind_and_listed_oldest_first(store):
    software = store.software
    await deployed(software)
    await software.add("demo", CONFIG, {"id": "b"}, 2.0)
    await software.add("other", CONFIG, {"id": "c", "name": "theirs"}, 0.0)
    assert await software.all("demo", CONFIG) == [{"id": "c"}, {"id": "b"}]
    assert await software.get("demo", CONFIG, "d") is None
    assert sorted(await software.namespaces()) == ["demo", "other"]
    await software.delete("other", CONFIG, "c")
    assert await software.get("demo", CONFIG, "c") == {"id": "c"}
    with pytest.raises(Missing, match="no software config c"):
        await software.add("other", DEPLOYMENT, {"id": "d", "config_id": "c"}, 1.0)


async def test_a_write_whose_answer_was_lost_can_be_repeated(store):
    for _ in range(2):
        await deployed(store.software)
    assert len(await store.software.all("demo", DEPLOYMENT)) == 1
    for _ in range(2):
        await store.software.delete("demo", DEPLOYMENT, "d")
    with pytest.raises(Missing, match="no software deployment d"):
        await store.software.update_deployment("demo", "d", {})


async def test_a_config_is_in_use_until_its_deployment_is_given_another(store):
    software = store.software
    await deployed(software)
    with pytest.raises(Missing, match="no software config new"):
        await software.update_deployment("demo", "d", {"config_id": "new"})
    with pytest.raises(Conflict, match="deployment d still uses"):
        await software.delete("demo", CONFIG, "c")
    assert await software.get("demo", CONFIG, "c")

    await software.add("demo", CONFIG, {"id": "new"}, 2.0)
    await software.update_deployment("demo", "d", {"config_id": "new"})
    await software.delete("demo", CONFIG, "c")
    with pytest.raises(Conflict):
        await software.delete("demo", CONFIG, "new")


async def test_concurrent_changes_to_one_deployment_are_all_kept(durable):
    servers = [durable.open().software for _ in range(3)]
    await deployed(servers[0])
    changes = {f"field{n}": n for n in range(30)}
    await asyncio.gather(
        *(servers[n % 3].update_deployment("demo", "d", {name: n}) for name, n in changes.items())
    )
    assert await servers[0].get("demo", DEPLOYMENT, "d") == {"id": "d", "config_id": "c", **changes}


@pytest.mark.parametrize("is_new", [True, False], ids=["new", "changed"])
async def test_of_a_deployment_and_the_delete_of_its_config_exactly_one_succeeds(durable, is_new):
    one, other = durable.open().software, durable.open().software
    await deployed(one)
    for key in map(str, range(30)):
        await other.add("demo", CONFIG, {"id": key}, 1.0)
        deploying = (
            one.add("demo", DEPLOYMENT, {"id": f"d{key}", "config_id": key}, 1.0)
            if is_new
            else one.update_deployment("demo", "d", {"config_id": key})
        )
        outcomes = await asyncio.gather(
            deploying, other.delete("demo", CONFIG, key), return_exceptions=True
        )
        errors = [type(each) for each in outcomes if isinstance(each, Exception)]
        assert errors == [Conflict if await one.get("demo", CONFIG, key) else Missing]
