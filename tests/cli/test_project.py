"""Which state the command uses when none is named."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.cli.templates import thing, write


def names(stoker):
    return [each["name"] for each in stoker.json("list")]


def test_a_new_state_is_announced_once_and_stays_out_of_git(stoker):
    subprocess.run(["git", "init", "-q"], check=True)
    write(a=thing())
    assert "new state" not in stoker("plan s -t main.yaml").stderr
    assert f"new state: {Path.cwd()}/.stoker/state.db" in stoker("apply s -t main.yaml -q").stderr
    assert stoker("apply s -t main.yaml -q").stderr == ""
    status = subprocess.run(["git", "status", "--porcelain"], capture_output=True, text=True)
    assert status.stdout == "?? main.yaml\n"


def test_a_subfolder_finds_the_state(stoker, monkeypatch):
    write("sub/main.yaml", a=thing())
    stoker("apply s -t sub/main.yaml")
    monkeypatch.chdir("sub")
    assert stoker.json("apply s -t main.yaml")["status"] == "UPDATE_COMPLETE"


def test_a_repository_has_one_state_at_its_root(stoker, monkeypatch):
    for folder in ("repo/.git", "repo/one", "repo/two"):
        Path(folder).mkdir(parents=True)
    write(a=thing())
    stoker("apply outside -t main.yaml")
    write("repo/one/main.yaml", a=thing())
    monkeypatch.chdir("repo/one")
    stoker("apply s -t main.yaml")
    monkeypatch.chdir("../two")
    assert names(stoker) == ["s"]
    assert Path("../.stoker/state.db").exists()


@pytest.mark.parametrize(("folder", "template"), [("..", "one/"), ("../two", "../one/")])
def test_a_state_elsewhere_is_named_and_never_doubled(stoker, monkeypatch, folder, template):
    write("one/main.yaml", a=thing())
    Path("two").mkdir()
    monkeypatch.chdir("one")
    stoker("apply s -t main.yaml")
    monkeypatch.chdir(folder)
    line = f"apply s -t {template}main.yaml"
    assert f"one at {template}.stoker/state.db" in stoker.refusal(line)
    Path(".stoker").mkdir()
    assert stoker.json(line)["status"] == "CREATE_COMPLETE"


def test_another_users_state_above_is_not_used(stoker, monkeypatch):
    write("sub/main.yaml", a=thing())
    stoker("apply s -t sub/main.yaml")
    monkeypatch.chdir("sub")
    real = Path.stat

    def stat(path, **how):
        fields = list(real(path, **how))
        fields[4] += path.name == ".stoker"  # the owner
        return os.stat_result(fields)

    monkeypatch.setattr(Path, "stat", stat)
    assert names(stoker) == []
