"""Installs and runs the real Horizon, with heat-dashboard."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys

import httpx

from tests.moving.support import run, until

PACKAGES = "horizon==27.0.0", "heat-dashboard==16.0.0"
SETTINGS = """
SECRET_KEY, ALLOWED_HOSTS, DEBUG = "of a test", ["127.0.0.1"], False
OPENSTACK_KEYSTONE_URL, STATIC_ROOT = {keystone!r}, {static!r}
CACHES = {{"default": {{"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}}}}
SESSION_ENGINE = "django.contrib.sessions.backends.cache"
COMPRESS_ENABLED, COMPRESS_OFFLINE = True, True
AVAILABLE_THEMES = [("default", "Default", "themes/default")]
"""


def install(folder):
    """Gives the command that manages it."""
    python = folder / "bin/python"
    run("uv", "venv", "-q", "--python", sys.executable, folder)
    run("uv", "pip", "install", "-q", "--link-mode", "copy", "--python", python, *PACKAGES)
    [site] = folder.glob("lib/*/site-packages")
    own, plugin = site / "openstack_dashboard", site / "heat_dashboard"
    for source, target in (
        ("enabled/_1*.py", "local/enabled"),
        ("local_settings.d/_1699*.py", "local/local_settings.d"),
        ("conf/*.yaml", "conf"),
        ("conf/default_policies/*", "conf/default_policies"),
    ):
        (own / target).mkdir(exist_ok=True)
        for each in plugin.glob(source):
            shutil.copy(each, own / target)
    values = {"keystone": os.environ["OS_AUTH_URL"], "static": str(folder / "static")}
    (own / "local/local_settings.py").write_text(SETTINGS.format(**values))
    manage = [python, "-m", "django"]
    for words in (("collectstatic", "--noinput"), ("compress", "--force")):
        run(*manage, *words, "--settings", "openstack_dashboard.settings")
    return manage


@contextlib.contextmanager
def running(folder):
    """Gives its URL. Its log is `horizon.log`."""
    manage = install(folder / "horizon")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "{}:{}".format(*free.getsockname())

    def answers():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/auth/login/", timeout=60).is_success

    command = [*manage, "runserver", "--noreload", "--insecure", address]
    command += ["--settings", "openstack_dashboard.settings"]
    with (
        (folder / "horizon.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as server,
    ):
        try:
            until(answers, 120)
            yield f"http://{address}"
        finally:
            server.terminate()
