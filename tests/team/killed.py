"""Runs the command, and kills it once a number of writes to the state have been committed."""

import os
import signal
import sys

from stoker.cli import main
from stoker.ledger.sql import SqlStore

writes_left = int(sys.argv.pop(1))
write = SqlStore._write_records


async def write_and_die(self, work):
    global writes_left
    result = await write(self, work)
    if not (writes_left := writes_left - 1):
        os.kill(os.getpid(), signal.SIGKILL)
    return result


SqlStore._write_records = write_and_die
main()
