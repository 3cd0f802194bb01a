"""The `stoker` command.

`root` finds a verb, which lives in `verbs` and drives the engine; `render` turns what the engine
returns into text.
"""

import gc
import io
import os
import sys

__all__ = ["main"]


def main() -> None:
    """Run the command as a process of its own."""
    # Imports and large stacks make many objects that live to the end, and few cycles.
    gc.set_threshold(1_000_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from stoker.cli.root import stoker

        stoker.main(prog_name="stoker")
    except KeyboardInterrupt:  # before or after the verb, which has a handler of its own
        sys.exit(130)
    finally:
        _drop_unwritable_output()
        gc.freeze()  # spares the interpreter its last collections


def _drop_unwritable_output() -> None:
    """Python would try it again on leaving, complain, and change the exit code."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
