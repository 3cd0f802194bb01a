"""`stoker state`, and the command on each store."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.conftest import stoker  # noqa: F401
from tests.store.records import SECRET, TEMPLATE

# ruff: noqa: F811


def apply(stoker, flags=""):
    Path("main.yaml").write_text(TEMPLATE)
    return stoker.json(f"apply web -t main.yaml -P phrase={SECRET} {flags}")


def test_encrypting_and_rotating(stoker, durable, monkeypatch):
    monkeypatch.setenv("STOKER_STATE", str(durable.address))
    apply(stoker)
    shown = stoker.json("show web")
    assert "no key to encrypt with" in stoker.refusal("state rotate-key")

    first, second = stoker("state new-key").stdout, stoker.json("state new-key")["key"]
    monkeypatch.setenv("STOKER_KEY_FILE", "keys")
    Path("keys").write_text(first)
    assert "`stoker state rotate-key` encrypts it" in stoker.refusal("list")
    assert stoker.json("state rotate-key")["records"] > 10
    assert SECRET.encode() not in durable.bytes_on_disk()

    Path("keys").write_text(second)
    assert "another key" in stoker.refusal("list")
    Path("keys").write_text(f"{second}\r\n\r\n{first}", "utf-8-sig")
    stoker("state rotate-key")
    Path("keys").write_text(second)
    assert stoker.json("show web") == shown
    assert "is empty" not in stoker("state rotate-key").stderr
    assert "is empty" in stoker("state rotate-key --state misspelt.db").stderr


@pytest.mark.parametrize(
    ("text", "message"), [(None, "cannot read"), ("\n", "is empty"), ("hunter2", "is not a key")]
)
def test_a_bad_key_file_is_never_taken_for_no_key(stoker, monkeypatch, text, message):
    monkeypatch.setenv("STOKER_KEY_FILE", "hunter2")
    if text:
        Path("hunter2").write_text(text)
    refusal = stoker.refusal("list")
    assert message in refusal
    assert "hunter2" not in refusal


def test_copying_there_and_back(stoker, durable):
    apply(stoker, "--state first.db")
    told = stoker(["state", "copy", "first.db", str(durable.address)]).output
    assert "copied 1 stack" in told
    refusal = stoker.refusal(["state", "copy", "first.db", str(durable.address)])
    assert "is not empty" in refusal
    assert "hunter2" not in told + refusal
    stoker(["state", "copy", str(durable.address), "last.db"])
    for verb in ("show", "resources", "history"):
        first, last = (stoker.json(f"{verb} web --state {name}.db") for name in ("first", "last"))
        assert first == last
    assert "is not there" in stoker.refusal("state copy absent.db new.db")
    assert not Path("new.db").exists()


def test_the_examples_in_the_manual(stoker, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/backups.md").read_text()
    examples = re.findall(r"(?s)```sh\n(.*?)```", page)
    apply(stoker)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.defpath}")
    subprocess.run(["sh", "-e", "-c", "".join(examples)], check=True)
    newest, _ = Path("keys").read_text().split()
    Path("keys").write_text(newest)
    monkeypatch.setenv("STOKER_KEY_FILE", "keys")
    assert [each["name"] for each in stoker.json("list --state backup.db")] == ["web"]
