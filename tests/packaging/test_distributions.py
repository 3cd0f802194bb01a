"""What would be published: each distribution's files, and each extra in a new environment."""

import email
import re
import shlex
import subprocess
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.packaging.test_installs import ROOT, Stranger, wheel  # noqa: F401

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
TEMPLATE = """
heat_template_version: wallaby
resources:
  sum: {type: OS::Heat::Value, properties: {value: {yaql: {expression: $.data + 1, data: 1}}}}
outputs:
  sum: {value: {get_attr: [sum, value]}}
"""
SERVE = """
import re, subprocess, httpx
server = subprocess.Popen(["stoker", "serve", "--port", "0"], stdout=subprocess.PIPE, text=True)
try:
    url = re.search(r"http://[\\d.:]+", server.stdout.readline())[0]
    print(httpx.get(url + "/v1/default/stacks", trust_env=False).json()["stacks"][0]["stack_name"])
finally:
    server.terminate()
    server.wait()
"""
IMPORT_ALL = """
import importlib, pkgutil, sys
package = importlib.import_module(sys.argv[1])
for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
    print(importlib.import_module(module.name).__name__)
"""
USES = {
    "api": (["python", "-c", SERVE], "first"),
    "postgres": (["python", "-c", IMPORT_ALL, "stoker.ledger"], "stoker.ledger.postgres"),
    "terraform": (["python", "-c", IMPORT_ALL, "stoker_terraform"], "stoker_terraform.process"),
    "testing": (["python", "-m", "pytest", "--fixtures"], "\nkit "),
    "test": (["python", "-m", "pytest", "--help"], "--numprocesses"),
    "lint": (["python", "-m", "ruff", "--version"], "ruff "),
}
"""For each extra, a command that needs it, and a part of what that prints."""


@pytest.mark.parametrize("extra", PROJECT["optional-dependencies"])
def test_an_extra_works_alone(extra, wheel, tmp_path):  # noqa: F811
    stranger = Stranger(tmp_path)
    stranger.run("uv", "pip", "install", f"{wheel}[{extra}]")
    (tmp_path / "sum.yaml").write_text(TEMPLATE)
    assert "sum = 2" in stranger.run("stoker", "apply", "first", "-t", "sum.yaml")
    command, printed = USES[extra]
    assert printed in stranger.run(*command)


def test_the_guide_to_installing_a_plugin(wheel, tmp_path):  # noqa: F811
    stranger = Stranger(tmp_path)
    stranger.run("uv", "pip", "install", wheel)
    (tmp_path / "contrib").symlink_to(ROOT / "contrib")
    example = re.search(r"(?s)```sh\n(.*?)```", (ROOT / "docs/install.md").read_text())[1]
    lines = re.sub("(?m)^pip ", "uv pip ", example).splitlines()
    _, plugins, manual = (stranger.run(*shlex.split(line)) for line in lines)
    assert "stoker-postgres" in plugins and "owner" in manual


@pytest.mark.parametrize("source", [ROOT, *sorted(ROOT.glob("contrib/*"))], ids=lambda p: p.name)
def test_a_distribution_suits_a_package_index(source, tmp_path):
    subprocess.run(["uv", "build", "-q", "--out-dir", tmp_path, source], check=True)
    [built], [sources] = tmp_path.glob("*.whl"), tmp_path.glob("*.tar.gz")
    subprocess.run(["uv", "tool", "run", "twine", "check", "--strict", built, sources], check=True)
    with zipfile.ZipFile(built) as archive:
        files = archive.namelist()
        [name] = (each for each in files if each.endswith(".dist-info/METADATA"))
        description = email.message_from_string(archive.read(name).decode()).get_payload()
    assert description.startswith("# stoker")
    assert re.findall(r"\]\((?!https?:).*?\)", description) == []
    assert any(each.endswith("licenses/LICENSE") for each in files)
    packages = {Path(each).parts[0] for each in files if ".dist-info/" not in each}
    assert {f"{package}/py.typed" for package in packages} <= set(files)
