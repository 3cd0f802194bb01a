"""Engines in processes of their own, on one database."""

import contextlib
import signal
import subprocess
import sys
from pathlib import Path

import anyio
import psutil

from tests.store.postgres.world import FLEET, World, until

STACKS = [f"s{n}" for n in range(100)]
SIZE = len(FLEET["resources"])


@contextlib.contextmanager
def worker(*arguments):
    command = [sys.executable, "-m", "tests.store.postgres.world", *arguments]
    with subprocess.Popen(command, cwd=Path(__file__).parents[3]) as process:
        try:
            yield process
        finally:
            process.kill()


async def test_a_kill_a_pause_and_a_restart_lose_nothing(postgres, postgres_url, tmp_path):
    world = World(tmp_path)

    async def made(count):
        await until(lambda: len(world.objects()) >= count)

    with (
        worker(postgres_url, tmp_path, "SIGKILL", *STACKS[0::3]) as killed,
        worker(postgres_url, tmp_path, "SIGSTOP", *STACKS[1::3]) as paused,
        worker(postgres_url, tmp_path, "none", *STACKS[2::3]) as steady,
    ):
        await made(100)
        world.open("first")
        await made(500)  # the steady one has brought every stack to its second gate
        assert killed.poll() == -signal.SIGKILL
        assert psutil.Process(paused.pid).status() == psutil.STATUS_STOPPED
        paused.send_signal(signal.SIGCONT)

        world.open("second")
        await made(550)
        postgres.stop()
        world.open("third")
        postgres.start()

        async with world.engine(postgres_url, resume=False) as engine:
            held = []
            with anyio.fail_after(60):
                for name in STACKS:
                    (asked,) = await engine.history(name)
                    assert (await (await engine.run(asked.id)).wait()).status == "CREATE_COMPLETE"
                    held += [each.physical_id for each in await engine.resources(name)]
            # Each survivor's own callers got their results, whoever finished their runs.
            world.open("end")
            await until(lambda: None not in (paused.poll(), steady.poll()))
            assert (paused.returncode, steady.returncode) == (0, 0)
            assert len(held) == 100 * SIZE
            assert world.objects() == sorted(held)

            for run in [await engine.delete(name) for name in STACKS]:
                await run.outputs()
            assert world.objects() == []
