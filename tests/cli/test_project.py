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
    again = stoker("apply s -t main.yaml -q")
    assert "UPDATE_COMPLETE" in again.stdout and "../.stoker/state.db" in again.stderr


def test_neither_a_sibling_nor_what_holds_a_repository_lends_its_state(stoker, monkeypatch):
    write(a=thing())
    stoker("apply outside -t main.yaml")
    Path("repo/.git").mkdir(parents=True)
    for stage in ("prod", "dev"):
        write(f"repo/{stage}/main.yaml", a=thing())
    monkeypatch.chdir("repo/prod")
    stoker("apply s -t main.yaml")
    assert names(stoker) == ["s"]
    monkeypatch.chdir("../dev")
    for line in ("apply s -t main.yaml", "delete s"):
        assert "one at ../prod/.stoker/state.db" in stoker.refusal(line)


def test_the_home_folders_state_is_not_that_of_its_projects(stoker, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    write("sub/main.yaml", a=thing())
    stoker("apply s -t sub/main.yaml")
    monkeypatch.chdir("sub")
    assert names(stoker) == []


def test_two_folders_under_one_template_do_not_double_it(stoker, monkeypatch):
    write(a=thing())
    for folder in ("one", "two"):
        Path(folder).mkdir()
    monkeypatch.chdir("one")
    stoker("apply s -t ../main.yaml")
    monkeypatch.chdir("../two")
    assert "../one/.stoker" in stoker.refusal("apply s -t ../main.yaml")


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
