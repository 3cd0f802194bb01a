import dataclasses
import re
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import click
import httpx
import psutil
import pytest

from stoker.cli.root import stoker as root
from stoker.template.limits import Limits

WRITE_TYPES = "types --markdown --plugin core --plugin local"


def verbs(group=root, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from verbs(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def flags(command):
    return {flag for param in command.params for flag in param.opts if flag.startswith("-")}


def mentioned(text):
    text = re.sub("(?s)```.*?```", "", text)
    return set(re.findall(r"(?<=[` ])--?[A-Za-z][a-z-]*", " ".join(re.findall("`[^`\n]+`", text))))


def test_the_reference_has_every_verb_and_flag(docs):
    page = (docs / "command.md").read_text()
    sections = dict(re.findall(r"^### `([a-z -]*[a-z])[^\n]*\n(.*?)(?=^#)", page, re.M | re.S))
    shared = mentioned(page.partition("## Shared flags")[2])
    assert sections.keys() == dict(verbs()).keys()
    for name, command in verbs():
        assert flags(command) - {"-y"} <= mentioned(sections[name]) | shared, name
    limits = (docs / "templates.md").read_text()
    assert all(f"`{field.name}`" in limits for field in dataclasses.fields(Limits))


def test_the_reference_has_no_flag_that_the_command_lacks(docs):
    real = {flag for _, command in verbs() for flag in flags(command)} | flags(root)
    others = {"-h", "--help", "-Tsvg", "-dirty"}
    assert mentioned((docs / "command.md").read_text()) - others == real


def test_every_verb_has_help_and_json(stoker):
    for name, command in verbs():
        assert "--json" in stoker(f"{name} --help").stdout
        assert all(param.help for param in command.params if isinstance(param, click.Option)), name


def test_the_reference_of_types_is_current(stoker, docs):
    stale = f"run: stoker {WRITE_TYPES} > docs/types.md"
    assert stoker(WRITE_TYPES).stdout == (docs / "types.md").read_text(), stale


@pytest.fixture
def port(stoker, docs):
    """A copy of the example, as in a clone, whose default port is a free one."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = str(probe.getsockname()[1])
    site = Path(shutil.copytree(docs / "examples/site", "docs/examples/site"), "site.yaml")
    site.write_text(site.read_text().replace("8480", free))
    yield free
    for stack in stoker.json("list"):
        stoker(["delete", stack["name"]])


def test_the_example_site(stoker, port):
    apply = "apply site -t docs/examples/site/site.yaml"
    url = stoker.json(apply)["outputs"]["url"]
    assert "Hello from stoker" in httpx.get(url, trust_env=False).text
    server = psutil.Process(stoker.json("show site web/server")["attributes"]["pid"])

    layout = Path("docs/examples/site/page.yaml")
    layout.write_text(layout.read_text().replace("Made from", "Grown from"))
    stoker(apply)
    assert "Grown from" in httpx.get(f"{url}about.html", trust_env=False).text

    stoker("delete site")
    assert sorted(each.name for each in Path().iterdir()) == [".stoker", "docs"]
    assert not server.is_running() or server.status() == psutil.STATUS_ZOMBIE


def is_shown(shown, printed):
    """In the docs, "..." stands for anything, and columns may be of any width."""
    pieces = (re.escape(" ".join(piece.split())) for piece in shown.split("..."))
    return re.fullmatch(".*".join(pieces), " ".join(printed.split()))


def test_the_tutorial(stoker, docs, port, monkeypatch):
    page = (docs / "tutorial.md").read_text().replace("8480", port)
    session = "".join(re.findall(r"^```console\n(.*?)^```", page, re.M | re.S))
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.M)
    assert len(steps) > 20
    for line, expected in steps:
        code = int(found[1]) if (found := re.search(r"# exits with (\d)", line)) else 0
        program, *words = shlex.split(line, comments=True)
        if program == "cd":
            monkeypatch.chdir(*words)
            continue
        if program == "stoker":
            printed = stoker(words, code).output
        elif program == "curl":
            printed = httpx.get(words[-1], trust_env=False).text
        else:
            printed = subprocess.check_output(line, shell=True, text=True)
        assert is_shown(expected, printed), f"$ {line}\n{printed}"


@pytest.mark.parametrize("group", ["", "state", "plugin"])
def test_no_summary_of_a_verb_is_cut_short(stoker, group):
    assert not re.search(r"\w\.\.\.$", stoker(f"{group} --help").stdout, re.M)
