import pytest

from stoker.plugin import NotFound
from tests.simulation import history
from tests.simulation.cloud import Thing

BATCH = 25


@pytest.mark.parametrize("first", range(0, 150, BATCH))
async def test_histories_end_well(first):
    for seed in range(first, first + BATCH):
        await history.check_seed(seed)


RARE = {0: [1032, 3490], 1: [809, 1233, 5009, 16509], 4: [10477, 19454], 5: [5047, 9169]}
"""Seeds, by the kind of thing that they are played with."""


@pytest.mark.parametrize(("kind", "seed"), [(k, seed) for k in RARE for seed in RARE[k]])
async def test_histories_that_need_a_rare_path(kind, seed):
    await history.check_seed(seed, kind)


async def test_a_leak_is_caught_shrunk_and_replayed(monkeypatch):
    async def forget_to_delete(self, ctx):
        raise NotFound(ctx.id)

    monkeypatch.setattr(Thing, "handle_delete", forget_to_delete)
    simplest = await history.shrunk(history.random_history(3, 1))
    goals = [step["goal"] for step in simplest["steps"] if "goal" in step] + [
        simplest["last"] or {}
    ]
    assert sum(map(len, goals)) == 1
    with pytest.raises(AssertionError, match="leaked"):
        await history.play(simplest)
