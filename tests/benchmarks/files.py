"""1,000 `Local::File`s, beside a bare loop that makes the same durable writes.

python -m tests.benchmarks.files [COUNT]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TEMPLATE = """\
heat_template_version: wallaby
resources:
  files:
    type: OS::Heat::ResourceGroup
    properties:
      count: {count}
      resource_def: {{type: Local::File, properties: {{path: "out/%index%", content: "%index%"}}}}
"""

# For each file: an intent, an atomic write with its two syncs, and a result. Commits are shared.
BARE = """
import asyncio, os, sqlite3, sys
db, batch = sqlite3.connect("bare.db"), {}
db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; "
                 "CREATE TABLE t (k PRIMARY KEY, v)")

def commit():
    with db:
        db.executemany("REPLACE INTO t VALUES (?, ?)", batch.values())
    while batch:
        batch.popitem()[0].set_result(None)

async def save(*row):
    if not batch:
        asyncio.get_running_loop().call_soon(commit)
    batch[done := asyncio.Future()] = row
    await done

def write(n):
    with open(f"out/.{n}", "w") as file:
        file.write(str(n))
        file.flush()
        os.fsync(file.fileno())
    os.rename(f"out/.{n}", f"out/{n}")
    os.fsync(folder := os.open("out", os.O_RDONLY))
    os.close(folder)

async def make(n):
    await save(n, "IN_PROGRESS")
    await asyncio.to_thread(write, n)
    await save(n, "COMPLETE")

async def main():
    await asyncio.gather(*map(make, range(int(sys.argv[1]))))

asyncio.run(main())
"""


def timed(count, *words):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "out").mkdir()
        Path(folder, "files.yaml").write_text(TEMPLATE.format(count=count))
        began = time.monotonic()
        environment = os.environ | {"STOKER_STATE": "state.db"}
        subprocess.run(
            [sys.executable, *words], cwd=folder, env=environment, capture_output=True, check=True
        )
        seconds = time.monotonic() - began
        made = {each.name: each.read_text() for each in Path(folder, "out").iterdir()}
        assert made == {str(number): str(number) for number in range(count)}
        return seconds


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    commands = ["-c", BARE, str(count)], ["-m", "stoker", "apply", "files", "-t", "files.yaml"]
    rounds = [[timed(count, *words) for words in commands] for _ in range(9)]
    bare, ours = map(statistics.median, zip(*rounds, strict=True))
    print(f"{count} files: bare loop {bare:.2f} s, stoker {ours:.2f} s, {ours / bare:.1f} times")
