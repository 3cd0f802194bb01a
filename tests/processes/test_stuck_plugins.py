"""The command ends, whatever a plugin is stuck in."""

import subprocess
import sys

PROGRAM = """
import asyncio, contextlib, time, anyio.to_thread
from stoker.cli import main, setup
from stoker.plugin import Resource, prop

class Stuck(Resource):
    "Stuck."
    how: str = prop("How.")
    async def check_complete(self, ctx):
        if self.how == "anyio":
            await anyio.to_thread.run_sync(time.sleep, 1e5)
        if self.how == "asyncio":
            await asyncio.to_thread(time.sleep, 1e5)
        while True:
            with contextlib.suppress(BaseException):
                await asyncio.sleep(1e5)

catalog = setup.catalog()
catalog.add_type("Test::Stuck", Stuck)
setup.catalog = lambda: catalog
main()
"""
TEMPLATE = """
heat_template_version: wallaby
resources:
  a: {type: Test::Stuck, properties: {how: anyio}}
  b: {type: Test::Stuck, properties: {how: asyncio}}
  c: {type: Test::Stuck, properties: {how: loop}}
"""


def test_neither_a_thread_nor_a_task_keeps_the_process_alive(tmp_path):
    (tmp_path / "t.yaml").write_text(TEMPLATE)
    words = "apply s -q -t t.yaml --state state.db --resource-timeout 0.5s"
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *words.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, done.stderr.count("timed out after 0.5 s")) == (1, 3), done.stderr
    assert "Traceback" not in done.stderr
