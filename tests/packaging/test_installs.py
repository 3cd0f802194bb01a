"""stoker as a stranger gets it: installed in a new environment, away from the checkout."""

import os
import shutil
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]


class Stranger:
    def __init__(self, home):
        self.home = home
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("STOKER_")}
        self.environment |= {"VIRTUAL_ENV": str(home / "env")}
        self.environment["PATH"] = f"{home / 'env/bin'}:{os.environ['PATH']}"
        self.run("uv", "venv", "--python", sys.executable, "env")

    def run(self, *words, cwd=""):
        done = subprocess.run(
            words, cwd=self.home / cwd, env=self.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(["uv", "build", "-q", "--wheel", "--out-dir", folder, ROOT], check=True)
    return str(next(folder.glob("*.whl")))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_example_site_lives_and_leaves_nothing(source, wheel, tmp_path):
    stranger = Stranger(tmp_path)
    stranger.run("uv", "pip", "install", wheel if source == "wheel" else f"git+file://{ROOT}")
    shutil.copytree(ROOT / "docs/examples/site", tmp_path / "site")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def apply():
        stranger.run("stoker", "apply", "site", "-t", "site/site.yaml", "-P", f"port={port}")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return direct.open(f"http://127.0.0.1:{port}/").read().decode()

    try:
        assert "<h1>Hello from stoker</h1>" in apply()
        page = tmp_path / "site/page.yaml"
        page.write_text(page.read_text().replace("<h1>", "<h1>Edited: "))
        assert "<h1>Edited: Hello from stoker</h1>" in apply()
    finally:
        stranger.run("stoker", "delete", "site")
    assert not (tmp_path / "stoker-site").exists()
    lines = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]))
    assert not [line for line in lines if "http.server" in line and str(port) in line]


def test_a_new_plugin_installs_and_passes_its_tests(wheel, tmp_path):
    stranger = Stranger(tmp_path)
    stranger.run("uv", "pip", "install", f"{wheel}[testing]")
    stranger.run("stoker", "plugin", "new", "acme")
    stranger.run("uv", "pip", "install", "./stoker-acme")
    assert " passed" in stranger.run("pytest", "-q", cwd="stoker-acme")
    assert "Acme::" in stranger.run("stoker", "types")
