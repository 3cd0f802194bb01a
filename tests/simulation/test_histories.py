import pytest

from stoker.plugin import NotFound
from tests.simulation import history
from tests.simulation.cloud import Thing

BATCH = 25


@pytest.mark.parametrize("first", range(0, 150, BATCH))
async def test_histories_end_well(first):
    for seed in range(first, first + BATCH):
        await history.check_seed(seed)


@pytest.mark.parametrize("seed", [809, 1032, 1233, 3490, 5009, 16509])
async def test_histories_that_need_a_rare_path(seed):
    await history.check_seed(seed)


async def test_a_leak_is_caught_shrunk_and_replayed(monkeypatch):
    async def forget_to_delete(self, ctx):
        raise NotFound(ctx.id)

    monkeypatch.setattr(Thing, "handle_delete", forget_to_delete)
    simplest = await history.shrunk(history.random_history(3))
    goals = [step["goal"] for step in simplest["steps"] if "goal" in step] + [
        simplest["last"] or {}
    ]
    assert sum(map(len, goals)) == 1
    with pytest.raises(AssertionError, match="leaked"):
        await history.play(simplest)
