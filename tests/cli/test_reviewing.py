"""A plan and a validation say what a reviewer needs, once."""

import json

import pytest

from tests.cli.templates import group, resource, text, thing, write

SCRIPT = "".join(f"echo line {number}\n" for number in range(30))


def value(held):
    return resource("OS::Heat::Value", value=held)


def test_members_that_change_alike_are_shown_once_and_a_summary_has_no_values(stoker):
    write(web=group(9, thing(value={"get_param": "tag"})), parameters={"tag": text("old")})
    stoker("apply s -t main.yaml")
    shown = stoker("plan s -t main.yaml -P tag=new").stdout
    assert shown.count('value: "old" -> "new"') == 1 and "web/1..8" in shown
    assert "10 to update" in shown
    summary = stoker("plan s -t main.yaml -P tag=new --summary").stdout
    assert "update web/0" in summary and '"new"' not in summary
    assert len(stoker.json("plan s -t main.yaml -P tag=new")["steps"]) == 10
    assert "--summary" in stoker("plan s -t main.yaml --summary --json", 2).output


@pytest.mark.parametrize("wrap", [lambda each: {"run": each}, lambda each: [1, {"run": [each]}]])
def test_a_script_inside_a_value_is_compared_by_lines(stoker, wrap):
    write(v=value(wrap(SCRIPT)))
    stoker("apply s -t main.yaml")
    write(v=value(wrap(SCRIPT.replace("line 17", "other"))))
    lines = [each.split() for each in stoker("plan s -t main.yaml").stdout.splitlines()]
    assert ["-", "echo", "line", "17"] in lines and ["+", "echo", "other"] in lines
    assert not any("3" in each for each in lines)


def test_a_repeated_warning_is_folded_and_strict_makes_it_an_error(stoker):
    old = resource("OS::Heat::RandomString", sequence="digits")
    write(**{f"r{number}": json.loads(json.dumps(old)) for number in range(6)})
    warned = stoker("validate -t main.yaml").stderr
    assert warned.count("warning:") == 1 and "the same in 5 more places" in warned
    assert stoker.refusal("validate -t main.yaml --strict").count("error:") == 6
    write(r=thing())
    stoker("validate -t main.yaml --strict")


def test_validate_does_not_call_valid_what_it_could_not_look_at(stoker):
    write(web=group({"get_param": "size"}, thing()), parameters={"size": {"type": "number"}})
    shown = stoker("validate -t main.yaml").stdout
    assert "only in part" in shown and "size" in shown and "is valid" not in shown
    assert "is valid" in stoker("validate -t main.yaml -P size=1").stdout


def test_a_random_string_is_imported_by_its_value(stoker):
    write(word=resource("OS::Heat::RandomString"), outputs={"o": {"get_attr": ["word", "value"]}})
    for verb in ("plan", "apply"):
        assert "in-use" not in stoker(f"{verb} s -t main.yaml --import word=in-use-word").output
    assert stoker.json("outputs s") == {"o": "in-use-word"}
    assert "no changes" in stoker("plan s -t main.yaml").stdout
    assert "in-use" not in stoker("resources s --json").output + stoker("events s").output


def test_a_group_passes_show_to_its_members_and_refuses_what_they_lack(stoker):
    members = group(2, resource("Local::File", path="file-%index%", content="c"))
    write(files=members, outputs={"o": {"get_attr": ["files", "show", "marked"]}})
    stoker("apply s -t main.yaml")
    assert stoker.json("outputs s") == {"o": [True, True]}
    write(files=members, outputs={"o": {"get_attr": ["files", "colour"]}})
    assert 'no attribute "colour"' in stoker.refusal("validate -t main.yaml")
