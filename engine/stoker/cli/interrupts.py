"""What the command does on Ctrl-C and on SIGTERM."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

from stoker.cli.invocation import Exit, Invocation

_SHOW_CURSOR = b"\x1b[?25h"
_INTERRUPTED_JSON = b'{"error": {"kind": "Interrupted", "message": "interrupted"}}\n'
_RECORD_SECONDS = 10


@contextlib.contextmanager
def handled(cli: Invocation) -> Iterator[None]:
    """The first signal drains the run, and the second ends the process.

    Ctrl-C comes from a person, so it is also recorded in the ledger, and nothing resumes the run
    unasked. SIGTERM is a shutdown. The handler is a plain one, and records from a thread, so that
    both work while a plugin blocks the event loop.
    """
    recorder: threading.Thread | None = None

    def interrupt(number: int, frame: object) -> None:
        nonlocal recorder
        if number == signal.SIGINT and cli.run_ids and recorder is None:
            recorder = threading.Thread(target=_record_stop, args=[cli], daemon=True)
            recorder.start()
        drain, cli.drain = cli.drain, None
        if drain:
            drain()
            return
        if recorder:
            recorder.join(_RECORD_SECONDS)
        # The ledger is safe against a kill, so nothing needs unwinding.
        with contextlib.suppress(OSError):
            if os.isatty(2):
                os.write(2, _SHOW_CURSOR + b"\n")
            if cli.json:
                os.write(1, _INTERRUPTED_JSON)
        os._exit(Exit.INTERRUPTED)

    before = {each: signal.signal(each, interrupt) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        if recorder:
            recorder.join()
            _record_stop(cli)  # a request may have been on its way to the ledger the first time
        for number, handler in before.items():
            signal.signal(number, handler)


def _record_stop(cli: Invocation) -> None:
    import asyncio

    from stoker.cli.setup import open_state
    from stoker.errors import StokerError
    from stoker.render.text import labelled

    async def record() -> None:
        async with contextlib.aclosing(open_state(cli)) as store:
            await store.set_stopped(list(cli.run_ids), True)

    try:
        asyncio.run(record())
    except StokerError as error:
        cli.print_stderr(
            labelled("error", f"the stop is not recorded, so an engine may resume it: {error}")
        )
