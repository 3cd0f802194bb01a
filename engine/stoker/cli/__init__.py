"""The `stoker` command.

`root` finds a verb, which lives in `verbs` and drives the engine; `render` turns what the engine
returns into text.
"""

import gc
import io
import sys

__all__ = ["main"]


def main() -> None:
    """Run the command as a process of its own."""
    # Imports and large stacks make many objects that live to the end, and few cycles.
    gc.set_threshold(100_000, 20, 100)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    from stoker.cli.root import stoker

    try:
        stoker.main(prog_name="stoker")
    finally:
        gc.freeze()  # spares the interpreter its last collections
