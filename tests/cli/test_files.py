"""Each file that the command reads has a limit, and may have been saved on Windows."""

import json
import os
from pathlib import Path

import pytest

from stoker.plugin import tls_context
from tests.engine.support import attr, hot, many, of, value

ECHO = hot({"word": {"get_param": "word"}}, {"word": {"type": "string", "default": ""}})


def write(name, data):
    Path(name).write_text(json.dumps(data, indent=1))


def as_windows_saves(name):
    Path(name).write_text(Path(name).read_text(), encoding="utf-8-sig", newline="\r\n")


@pytest.fixture
def huge(stoker):
    write("t.yaml", ECHO)
    Path("disk.img").touch()
    os.truncate("disk.img", 2**31)


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("apply s --plan disk.img", '"saved_size"'),
        ("show-plan disk.img", '"saved_size"'),
        ("adopt s disk.img", '"saved_size"'),
        ("apply s -t disk.img", '"file_size"'),
        ("apply s -t t.yaml -e disk.img", '"file_size"'),
        ("apply s -t t.yaml --parameter-file word=disk.img", '"file_size"'),
        ("apply s -t t.yaml --parameter-file word=/dev/zero", '"file_size"'),
        ("signal s r --data-file disk.img", '"file_size"'),
        ("serve --token-file disk.img", "larger than"),
        ("serve --tls-cert disk.img", "larger than"),
    ],
)
def test_a_huge_file_is_refused(stoker, huge, line, limit):
    assert limit in stoker.refusal(line)


def test_a_huge_file_of_keys_or_certificates_is_refused(stoker, huge):
    assert "larger than" in stoker.refusal("apply s -t t.yaml", env={"STOKER_KEY_FILE": "disk.img"})
    for given in {"cacert": "disk.img"}, {"cert": "disk.img"}:
        with pytest.raises(OSError, match="larger than"):
            tls_context(**given)


def test_stdin_has_the_limit_too(stoker):
    assert '"saved_size"' in stoker.refusal("adopt s - --limit saved_size=9", input=" " * 10)


def test_files_that_were_saved_on_windows(stoker):
    write("t.yaml", ECHO)
    Path("word").write_text("hunter2\n")
    for name in "t.yaml", "word":
        as_windows_saves(name)
    stoker("plan s -t t.yaml --parameter-file word=word --out plan.json")
    as_windows_saves("plan.json")
    stoker("apply s --plan plan.json")
    stoker("abandon s --out s.json")
    as_windows_saves("s.json")
    stoker("adopt s s.json")
    assert stoker.json("outputs s") == {"word": "hunter2"}


@pytest.mark.parametrize(
    ("script", "warnings"),
    [
        ("\ufeff#cloud-config\r\nruncmd: []\r\n", ["byte-order mark"]),
        ("#!/bin/sh\r\necho\r\n", ["carriage return"]),
        ("\ufeff#!/bin/sh\r\n", ["byte-order mark", "carriage return"]),
        ("#!/bin/sh\nprintf '\r'\n", []),
        ("#ps1\r\nWrite-Host hi\r\n", []),
    ],
)
def test_a_script_from_windows_is_warned_of_and_passed_on_unchanged(stoker, script, warnings):
    Path("boot").write_bytes(script.encode())
    write("t.yaml", hot({"o": attr("v", "value")}, v=value({"get_file": "boot"})))
    said = stoker("apply s -t t.yaml").stderr
    assert [each for each in ("byte-order mark", "carriage return") if each in said] == warnings
    assert stoker.json("outputs s") == {"o": script}


def test_an_export_may_be_larger_than_any_other_file(stoker):
    write("t.yaml", many(20, value("x" * 500)))
    stoker("apply s -t t.yaml")
    stoker("abandon s --out s.json --limit file_size=2KiB")
    assert Path("s.json").stat().st_size > 10_000
    stoker("adopt s s.json --limit file_size=2KiB")


def test_an_export_may_be_deeper_than_any_other_file(stoker):
    for level in range(31):
        write(f"{level}.yaml", hot(r=of(f"{level + 1}.yaml") if level < 30 else value([[[1]]])))
    stoker("apply s -t 0.yaml")
    stoker("abandon s --out s.json")
    stoker("adopt s s.json")


def test_abandon_writes_only_what_adopt_reads(stoker):
    write("t.yaml", many(5, value(1)))
    stoker("apply s -t t.yaml")
    size = len(stoker("export s").stdout)
    for verb in "export", "abandon":
        refusal = stoker.refusal(f"{verb} s --out s.json --limit saved_size={size - 1}")
        assert '"saved_size"' in refusal and not Path("s.json").exists()
    stoker(f"abandon s --out s.json --limit saved_size={size}")
    stoker(f"adopt s s.json --limit saved_size={size}")


def test_a_stack_stays_if_its_parameters_would_be_too_large_an_environment(stoker):
    write("t.yaml", ECHO)
    stoker(f"apply s -t t.yaml -P word={'x' * 2000} --limit file_size=1KiB")
    assert '"file_size"' in stoker.refusal("abandon s --out s.json --limit file_size=1KiB")
    assert len(stoker.json("list")) == 1


def test_plan_saves_only_what_apply_reads(stoker):
    write("t.yaml", many(5, value(1)))
    assert '"saved_size"' in stoker.refusal("plan s -t t.yaml --out p --limit saved_size=1KiB")
    assert not Path("p").exists()
    shown = stoker.json("plan s -t t.yaml --out -")
    assert stoker.json("show-plan -") == shown
