"""The graphs of `bench`, with the ledger in a new PostgreSQL that syncs every commit.

python -m tests.benchmarks.postgres BENCH [ARGUMENTS OF BENCH]...
"""

import shlex
import subprocess
import sys
from pathlib import Path

from tests.store.server import Postgres

if __name__ == "__main__":
    with Postgres() as server, server.database() as url:
        server.run("ALTER SYSTEM SET fsync = on")
        server.run("SELECT pg_reload_conf()")
        stoker = shlex.join([str(Path(sys.executable).with_name("stoker")), "--state", url])
        subprocess.run([sys.executable, *sys.argv[1:], "--stoker", stoker], check=True)
