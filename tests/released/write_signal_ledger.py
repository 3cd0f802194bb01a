"""Writes a ledger of format 1, which kept a signal URL only in the values that held it.

It was run once, with the Python of the release that has that format:

    PATH/TO/RELEASE/bin/python -m tests.released.write_signal_ledger
"""

import asyncio
import contextlib
import json
import sqlite3
import tempfile
from pathlib import Path

from stoker import Engine, SQLiteStore

LEDGERS = Path(__file__).with_name("ledgers")
HOSTS = {"served": {"signal_url": lambda stack, key: f"https://a.test/{stack}/{key}"}, "bare": {}}
SCRIPT = {"str_replace": {"template": "N", "params": {"N": {"get_attr": ["handle", "curl_cli"]}}}}
TEMPLATE = {
    "heat_template_version": "wallaby",
    "resources": {
        "handle": {"type": "OS::Heat::WaitConditionHandle"},
        "script": {"type": "OS::Heat::SoftwareConfig", "properties": {"config": SCRIPT}},
    },
}
STACKS = {f"{maker}-{signaller}": (maker, signaller) for maker in HOSTS for signaller in HOSTS}
"""For each stack, the host that made it and the one that then delivered a signal."""


async def write(path):
    """Return each stack's export."""
    exports = {}
    for name, (maker, signaller) in STACKS.items():
        async with Engine(SQLiteStore(path), **HOSTS[maker]) as engine:
            await (await engine.apply(name, TEMPLATE)).outputs()
        async with Engine(SQLiteStore(path), **HOSTS[signaller]) as engine:
            await (await engine.signal(name, "handle", {})).wait()
            exports[name] = await engine.export(name)
    return exports


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        exports = asyncio.run(write(Path(folder, "state.db")))
        (LEDGERS / "1-signals.json").write_text(json.dumps(exports) + "\n")
        with contextlib.closing(sqlite3.connect(Path(folder, "state.db"))) as db:
            (LEDGERS / "1-signals.sql").write_text("\n".join(db.iterdump()) + "\n")
