import contextlib
import json
import os
import subprocess
import sys


@contextlib.contextmanager
def serving(folder, *flags, state=None, env=None):
    """Runs `stoker serve` on a free port, and gives its URL. Its log is `serve.log`."""
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("OS_", "STOKER_"))}
    command = [sys.executable, "-m", "stoker", "serve", "--port", "0", "--json", *flags]
    command += ["--state", state or str(folder / "state.db")]
    log = folder / "serve.log"
    with (
        log.open("a") as errors,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, env=clean | (env or {})
        ) as server,
    ):
        try:
            started = json.loads(server.stdout.readline() or "{}")
            assert "url" in started, log.read_text()
            yield started["url"]
        finally:
            server.terminate()
            try:
                server.wait(60)
            finally:
                server.kill()
    assert server.returncode == 0 and "Traceback" not in log.read_text(), log.read_text()[-3000:]
