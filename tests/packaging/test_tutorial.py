"""The plugin tutorial, followed as a reader would, and the examples of the contract's page."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs/plugins"


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text(), re.S)


class Reader:
    """Follows a page: writes its files, and types its commands."""

    def __init__(self, folder):
        self.folder, self.site, self.output, self.server = folder, folder / "site", "", None
        self.env = {
            **{key: value for key, value in os.environ.items() if not key.startswith("STOKER_")},
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # this checkout's other plugins are slow to load
            "PYTEST_PLUGINS": "pytest_asyncio.plugin,respx.plugin,stoker.testing.fixtures",
        }

    def follow(self, language, text):
        if language == "text":
            for line in text.splitlines():
                assert line.strip() in self.output
        elif language == "sh":
            self.output = ""
            for line in text.splitlines():
                self.type(line)
        else:
            heading, _, code = text.partition("\n")
            verb, name = re.fullmatch(r"# (in |add to |)(\S+)", heading).groups()
            path = self.folder / name
            if verb == "in ":
                assert code in path.read_text()
            else:
                path.write_text((path.read_text() if verb else "") + code)

    def type(self, line):
        words = shlex.split(line)
        if words[0] == "cd":
            self.folder /= words[1]
        elif words[0] == "pip":
            self.install()
        elif words[-1] == "&":
            self.server = subprocess.Popen(
                [*words[:-2], "0"], cwd=self.folder, env=self.env, stdout=subprocess.PIPE, text=True
            )
            self.address = (
                f"http://127.0.0.1:{words[-2]}",
                self.server.stdout.readline().split()[1],
            )
        elif words[0] == "export":
            self.env |= dict(word.replace(*self.address).split("=") for word in words[1:])
        elif words[0] != "kill":  # the fake serves on, for the contract's page
            done = subprocess.run(words, cwd=self.folder, env=self.env, capture_output=True)
            self.output += (done.stdout + done.stderr).decode()
            assert done.returncode == (line == "pytest tests/test_gadget.py"), self.output

    def install(self):
        """What an editable install leaves, with no need of a package index."""
        project = tomllib.loads((self.folder / "pyproject.toml").read_text())["project"]
        info = self.site / "plugin-0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
        entries = (f"{name} = {each}" for name, each in project["entry-points"]["stoker"].items())
        (info / "entry_points.txt").write_text("\n".join(["[stoker]", *entries]))
        self.env["PYTHONPATH"] = f"{self.site}{os.pathsep}{self.folder / 'src'}"


@pytest.fixture
def reader(tmp_path):
    reader = Reader(tmp_path)
    yield reader
    if reader.server:
        reader.server.terminate()
        reader.server.communicate()


def test_the_tutorial_and_the_contracts_examples(reader):
    for language, text in blocks("tutorial.md"):
        reader.follow(language, text)

    imports = (
        "import os\n"
        "from stoker.testing import Change, Kit\n"
        "from fake import Fake\n"
        "from stoker_acme.widget import Widget\n"
    )
    code = "\n".join(text for _, text in blocks("contract.md"))
    (reader.folder / "tests/test_page.py").write_text(imports + code)
    reader.type("export ACME_URL=http://127.0.0.1:8642 ACME_TOKEN=fake-token-1")
    reader.follow("sh", "pytest tests/test_page.py -k 'steps or live'")
    assert "2 passed" in reader.output
    reader.type("mypy")
