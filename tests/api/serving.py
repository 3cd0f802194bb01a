import contextlib
import json
import os
import subprocess
import sys


class Server:
    """`stoker serve`, on a free port unless the flags name one. Its log is `serve.log`."""

    def __init__(self, folder, *flags, state=None, env=None):
        clean = {k: v for k, v in os.environ.items() if not k.startswith(("OS_", "STOKER_"))}
        self.command = [sys.executable, "-m", "stoker", "serve", "--port", "0", "--json", *flags]
        self.command += ["--state", state or str(folder / "state.db")]
        self.log, self.env = folder / "serve.log", clean | (env or {})

    def start(self):
        with self.log.open("a") as errors:
            self.process = subprocess.Popen(
                self.command, stdout=subprocess.PIPE, stderr=errors, env=self.env
            )
        started = json.loads(self.process.stdout.readline() or "{}")
        assert "url" in started, self.log.read_text()
        self.url = started["url"]

    def kill(self):
        with self.process:
            self.process.kill()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, kind, *_):
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.kill()
        log = self.log.read_text()
        assert kind or (self.process.returncode == 0 and "Traceback" not in log), log[-3000:]


@contextlib.contextmanager
def serving(folder, *flags, **options):
    """Runs a `Server`, and gives its URL."""
    with Server(folder, *flags, **options) as server:
        yield server.url
