"""A command that a message advises works when it is pasted into a shell."""

import ast
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stoker as package
from stoker.advice import pair, split_pair
from tests.cli.templates import thing, write

NAMES = ["my db", "it's; $(touch x) `y` *", "--lift", "a=b\\", "tab\tand\nline", "é\u202e"]


def pasted(line):
    """The arguments that bash passes for a line."""
    printed = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True)
    return printed.stdout.decode().split("\0")[:-1]


@pytest.mark.parametrize("name", NAMES)
def test_the_advice_to_lift_a_protection(stoker, name):
    write(**{name: thing()})
    stoker("apply s -t main.yaml")
    stoker(["protect", "--", "s", name])
    stoker(pasted(re.search("`stoker (.*)`", stoker.refusal("delete s"))[1]))
    stoker("delete s")


@pytest.mark.parametrize("name", NAMES)
def test_the_advice_to_move(stoker, name):
    write(**{name: thing(value="kept")})
    stoker("apply s -t main.yaml")
    (before,) = stoker.json("resources s")
    write(**{f"{name}=2": thing(value="kept")})
    flags = pasted(re.search("--move .*", stoker("plan s -t main.yaml").stdout)[0])
    stoker(["apply", "s", "-t", "main.yaml", *flags])
    assert stoker.json("resources s")[0]["physical_id"] == before["physical_id"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("a=\\\n", max_size=6), st.text("a=\\\n", max_size=6))
def test_a_pair_is_read_as_it_was_written(key, value):
    assert split_pair(pair(key, value)) == (key, value)


def test_no_message_puts_a_value_into_a_command_by_itself():
    unfinished = re.compile(r"(^|`)stoker [a-z-]+ [^`]*$|(use|give|with|add) --[a-z-]+[ =]$")
    root, found = Path(package.__file__).parent, []
    for file in root.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            parts = node.values[:-1] if isinstance(node, ast.JoinedStr) else ()
            texts = (each.value for each in parts if isinstance(each, ast.Constant))
            found += [(file.name, text) for text in texts if unfinished.search(text)]
    assert found == []
