"""A script that execs a Local::Process's program, once its pid is stored in the ledger.

It reads the command from its standard input, which is a socket. If the engine dies first, the input
ends early and nothing runs. If the program cannot start, the reason is sent back on the same
socket.
"""

import json
import os
import signal
import sys


def main() -> None:
    engine = os.dup(0)  # closed by a successful exec, which is how the engine learns of it
    try:
        command = json.loads(sys.stdin.buffer.read())
    except ValueError:
        return
    step = f"cannot enter {command['cwd']}"
    try:
        os.chdir(command["cwd"])
        step = f"cannot open the log {command['log']}"
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        log = os.open(command["log"], flags, 0o600)
        os.set_blocking(log, True)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        # What the engine, or Python itself, ignores or blocks would be inherited.
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        for number in signal.valid_signals():
            if signal.getsignal(number) is signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        step = f"cannot run {command['argv'][0]}"
        os.execvpe(command["argv"][0], command["argv"], command["env"])
    except (OSError, ValueError) as error:
        reason = str(getattr(error, "strerror", error)).lower()
        os.write(engine, f"{step}: {reason}".encode(errors="replace"))


if __name__ == "__main__":
    main()
    sys.exit(127)
