import asyncio
import gc
import weakref

from stoker.cli import verbs


def test_a_long_verb_frees_its_cycles_though_the_collector_is_held_back(monkeypatch):
    class Reply:
        def __init__(self):
            self.stream = self

    async def poll():
        replies = []
        for _ in range(3):
            replies.append(weakref.ref(Reply()))
            await asyncio.sleep(0.002)
        await asyncio.sleep(0.002)
        return [each() for each in replies]

    monkeypatch.setattr(verbs, "_GC_SECONDS", 0.001)
    gc.disable()
    try:
        assert asyncio.run(verbs._with_periodic_gc(poll())) == [None] * 3
    finally:
        gc.enable()
