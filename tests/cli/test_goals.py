import json
import stat
from pathlib import Path

import pytest

from tests.cli.templates import file, resource, text, thing, write, write_web


def ids(stoker):
    return {each["path"]: each["physical_id"] for each in stoker.json("resources s")}


def test_apply_prints_the_result_on_stdout_and_progress_on_stderr(stoker):
    write_web()
    result = stoker("apply s -t main.yaml")
    assert result.stdout == 's: CREATE_COMPLETE\n  size = "small"\n  count = 2\n'
    assert ["CREATE_COMPLETE", "web/1/server"] in [
        line.split()[1:] for line in result.stderr.splitlines()
    ]
    quiet = stoker("apply s -t main.yaml -P size=large --json --quiet")
    reply = json.loads(quiet.stdout)
    assert (reply["status"], reply["outputs"]) == ("UPDATE_COMPLETE", {"size": "large", "count": 2})
    assert quiet.stderr == ""
    assert stoker.json("delete s")["status"] == "DELETE_COMPLETE"
    assert stoker.json("delete s", 2)["error"]["kind"] == "Missing"


def test_a_failure_ends_with_its_root_causes_by_path(stoker):
    write("inner.yaml", bad=thing(fail=True))
    write(a={"type": "inner.yaml"}, b=thing(fail=True), c=thing() | {"depends_on": "a"})
    ending = stoker("apply s -t main.yaml", 1).stderr.splitlines()[-3:]
    assert ending[0] == "s: CREATE_FAILED"
    assert sorted(line.split(":")[0] for line in ending[1:]) == ["  a/bad", "  b"]
    reply = stoker.json("apply t -t main.yaml", 1)
    assert (reply["status"], reply["outputs"]) == ("CREATE_FAILED", {})
    assert {each["path"] for each in reply["failures"]} == {"a/bad", "b"}
    assert "a/bad: " in stoker("show s").stdout


def test_rollback_on_failure(stoker):
    write(a=file("a", "old"))
    stoker("apply s -t main.yaml")
    write(a=file("a", "new"), b=thing(fail=True) | {"depends_on": "a"})
    reply = stoker.json("apply s -t main.yaml --rollback", 1)
    assert reply["status"] == "ROLLBACK_COMPLETE"
    assert [each["path"] for each in reply["failures"]] == ["b"]
    assert Path("a").read_text() == "old"


@pytest.mark.parametrize("flag", ["--timeout", "--resource-timeout"])
def test_timeouts(stoker, flag):
    write(a=thing(wait_secs=-1))
    assert "time" in stoker(f"apply s -t main.yaml {flag} 0.01s", 1).stderr.splitlines()[-1]


def test_existing_keeps_parameters(stoker):
    write_web()
    Path("env.yaml").write_text("parameters: {size: huge}")
    stoker("apply s -t main.yaml -P size=large")
    cleared = stoker("plan s -t main.yaml --clear-parameter size").stdout
    assert 'size: "large" -> "small"' in cleared.split("fall back")[1]
    assert stoker.json("apply s --existing")["outputs"]["size"] == "large"
    assert stoker.json("apply s --existing --clear-parameter size")["outputs"]["size"] == "small"
    assert stoker.json("apply s --existing -e env.yaml")["outputs"]["size"] == "huge"


def test_a_plan_shows_each_change_and_makes_none(stoker):
    write(a=file("a", "1\n2\n3\n"), b=file("b"), c=thing(), outputs={"o": 1})
    assert "+ create a (Local::File)" in stoker("plan s -t main.yaml --exit-code", 3).stdout
    assert not Path(".stoker").exists()
    stoker("apply s -t main.yaml")
    assert stoker("plan s -t main.yaml --exit-code").stdout == "s: no changes\n"

    write(a=file("a", "1\ntwo\n3\n"), b=file("b2"), outputs={"o": "1"})
    lines = [line.strip() for line in stoker("plan s -t main.yaml").stdout.splitlines()]
    assert lines[lines.index("- 2") + 1] == "+ two"
    assert [line for line in lines if "forces replacement" in line and "b2" in line]
    assert 'o: 1 -> "1"' in lines
    assert lines[-1] == "s: 1 to delete, 1 to replace, 1 to update"
    assert {each["op"] for each in stoker.json("plan s -t main.yaml")["steps"]} == {
        "update",
        "replace",
        "delete",
    }
    assert Path("a").read_text() == "1\n2\n3\n"


def test_a_plan_says_may_where_a_value_is_not_yet_known(stoker):
    write(a=thing(), b=thing(update_replace_value={"get_resource": "a"}))
    stoker("apply s -t main.yaml")
    shown = stoker("plan s -t main.yaml --replace a").stdout
    assert "! may replace b" in shown
    assert "-> (known after apply)" in shown


def test_a_suggested_move_keeps_the_object(stoker):
    write(old=thing(value="v"))
    stoker("apply s -t main.yaml")
    before = ids(stoker)["old"]
    write(new=thing(value="v"))
    assert "--move old=new" in stoker("plan s -t main.yaml").stdout
    assert "> move new" in stoker("plan s -t main.yaml --move old=new").stdout
    stoker("apply s -t main.yaml --move old=new")
    assert ids(stoker) == {"new": before}


def test_import(stoker):
    Path("mine").write_text("text")
    write(a=file("mine", "text"))
    stoker(["apply", "s", "-t", "main.yaml", "--import", f"a={Path('mine').resolve()}"])
    stoker("delete s")
    assert not Path("mine").exists()


def test_replace_and_no_destroy(stoker):
    write(a=thing())
    stoker("apply s -t main.yaml")
    first = ids(stoker)
    stoker("apply s --existing --replace a --yes")
    second = ids(stoker)
    write(b=thing())
    stoker("apply s -t main.yaml --no-destroy", 2)
    assert first != second == ids(stoker)


def test_a_saved_plan_is_private_and_is_carried_out_once(stoker):
    write_web()
    Path("saved").touch(0o666)
    stoker("plan s -t main.yaml -P size=large --out saved")
    assert stat.S_IMODE(Path("saved").stat().st_mode) == 0o600
    Path("main.yaml").unlink()
    assert 'a plan for the stack "s"' in stoker.refusal("apply other --plan saved")
    assert stoker.json("apply s --plan saved")["outputs"]["size"] == "large"
    assert stoker.json("apply s --plan saved", 2)["error"]["kind"] == "StalePlan"


@pytest.mark.parametrize("content", [b"", b"\xff", b"[]", b"3", b'{"format": 1}', b"[" * 100_000])
def test_what_is_no_plan(stoker, content):
    Path("saved").write_bytes(content)
    assert "not a saved plan" in stoker.refusal("apply s --plan saved")


def test_a_plan_that_cannot_be_written_or_read(stoker):
    write(a=thing())
    assert "cannot write" in stoker.refusal("plan s -t main.yaml --out no/where")
    assert "cannot write" in stoker.refusal("plan s -t main.yaml --out .")
    assert "cannot read" in stoker.refusal("apply s --plan nowhere")


def test_history_diff_and_rollback(stoker):
    write(a=file("a", "one"), parameters={"p": text("x")})
    first = stoker.json("apply s -t main.yaml")["revision"]
    write(a=file("a", "two"), parameters={"p": text("x")})
    stoker("apply s -t main.yaml -P p=y")
    line = stoker("history s").stdout.splitlines()[1]
    assert first[:12] in line
    assert stoker.json(f"timeline s --run {line.split()[0]}")["status"] == "CREATE_COMPLETE"
    diff = stoker("diff s").stdout
    assert 'p: "x" -> "y"' in diff
    assert "+      content: two" in diff
    assert stoker.json(f"diff s {first} {first[:8]}")["files"] == {}
    stoker("rollback s")
    assert Path("a").read_text() == "one"
    stoker(f"rollback s --to {stoker.json('history s')[1]['revision'][:8]}")
    assert Path("a").read_text() == "two"


def test_only_outputs_show_a_secret(stoker):
    secret = {"get_param": "p"}
    write("inner.yaml", a=thing(value=secret), parameters={"p": text()}, outputs={"o": secret})
    write(
        inner=resource("inner.yaml", p=secret),
        parameters={"p": text(hidden=True)},
        outputs={"o": {"get_attr": ["inner", "o"]}},
    )
    stoker("apply s -t main.yaml -P p=hunter1")
    quiet = stoker("plan s --existing -P p=hunter2 --out saved").output + Path("saved").read_text()
    applied = stoker("apply s --plan saved")
    quiet += applied.stderr
    for verb in ("show", "resources", "events", "graph", "history", "diff", "check"):
        quiet += stoker(f"{verb} s").output + stoker(f"{verb} s --json").output
    for line in ("list", "show s inner", "show s inner/a"):
        quiet += stoker(line).output + stoker(f"{line} --json").output
    assert "hunter" not in quiet
    assert "hunter2" not in applied.stdout
    assert stoker.json("outputs s") == {"o": "hunter2"}
