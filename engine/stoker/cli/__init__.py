"""The `stoker` command.

Start with `root`, which finds a verb in `verbs`. Each verb receives an `invocation.Invocation`, and
gets its engine from `setup`. `options`, `inputs` and `goal` hold the flags that verbs share, and
`project_file` reads what `stoker.toml` gives in their place. `starting` waits for a stack's turn,
`consent` asks before anything is destroyed, `runs` follows a run, and `interrupts` handles Ctrl-C.
`render` turns results into text, and `failure` turns errors into exit codes. `server` supports
`serve`.
"""

import gc
import io
import os
import sys

__all__ = ["main"]

_THREAD_SECONDS = 5


def main() -> None:
    """Run the command as a process of its own."""
    # Collect rarely: imports and large stacks make many long-lived objects, and few cycles.
    gc.set_threshold(1_000_000)
    # httpx loads its own command, with rich and pygments, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from stoker.cli.root import stoker

        stoker.main(prog_name="stoker")
    except KeyboardInterrupt:  # before or after the verb, which has a handler of its own
        sys.exit(130)
    except SystemExit as leaving:
        _leave_despite_threads(leaving.code if isinstance(leaving.code, int) else 0)
        raise
    finally:
        _drop_unwritable_output()
        gc.freeze()  # skips the collections that Python would run on exit


def _leave_despite_threads(code: int) -> None:
    """Python waits at its exit for every thread, and one of a plugin's may be stuck."""
    import threading

    if sum(not each.daemon for each in threading.enumerate()) > 1:
        timer = threading.Timer(_THREAD_SECONDS, os._exit, [code])
        timer.daemon = True
        timer.start()


def _drop_unwritable_output() -> None:
    """Discard output that cannot be written, or Python would retry at exit and change the code."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
