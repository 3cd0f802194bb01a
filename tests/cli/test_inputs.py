"""What the command lets a template read, and what it takes for a parameter's value."""

from pathlib import Path

import pytest

from tests.test_loader import write

SCRIPT = """\
heat_template_version: wallaby
resources: {r: {type: OS::Heat::Value, properties: {value: {get_file: %s}}}}
"""
SECRET = """\
heat_template_version: wallaby
parameters: {pw: {type: string, hidden: true}}
outputs: {pw: {value: {get_param: pw}}}
"""


def test_a_template_reads_the_project_and_no_further(stoker, tmp_path, monkeypatch):
    files = {
        "repo/app/near.yaml": SCRIPT % "../lib/a",
        "repo/app/far.yaml": SCRIPT % "../../b",
        **dict.fromkeys(["repo/lib/a", "repo/.git/HEAD", "b"], ""),
    }
    monkeypatch.chdir(write(tmp_path, files).parent)
    stoker("validate -t near.yaml")
    assert "--root" in stoker.refusal("validate -t far.yaml")
    stoker("validate -t far.yaml --root ../..")


def test_the_home_folder_is_no_project(stoker, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path, {"download/t.yaml": SCRIPT % "../notes", "notes": "", "e.yaml": ""})
    assert "--root" in stoker.refusal("validate -t download/t.yaml -e e.yaml")


def test_the_owner_may_give_a_link(stoker, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"app/t.yaml": SECRET, "e": "parameters: {pw: a}"}).parent)
    Path("e.yaml").symlink_to("../e")
    stoker("validate -t t.yaml -e e.yaml")


@pytest.mark.parametrize("text", ["", "\n", "\r\n", " \n\n"])
@pytest.mark.parametrize("path", ["-", "pw"])
def test_empty_input_is_no_value(stoker, tmp_path, path, text):
    write(tmp_path, {"t.yaml": SECRET, "pw": text})
    stoker("apply s -t t.yaml -P pw=kept")
    assert "-P pw=" in stoker.refusal(f"apply s -t t.yaml --parameter-file pw={path}", input=text)
    assert stoker.json("outputs s") == {"pw": "kept"}
    stoker("apply s -t t.yaml -P pw=")
    assert stoker.json("outputs s") == {"pw": ""}


def test_the_line_of_a_misread_secret_is_not_printed(stoker, tmp_path):
    root = "heat_template_version: wallaby\nresources: {r: {type: c.yaml, properties: {pw: 0123}}}"
    write(tmp_path, {"t.yaml": root, "c.yaml": SECRET})
    said = stoker.refusal("validate -t t.yaml")
    assert "t.yaml:2:" in said
    assert "0123" not in said
