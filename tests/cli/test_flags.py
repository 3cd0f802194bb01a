from pathlib import Path

import pytest

from stoker.cli import setup
from stoker.cli.invocation import Invocation
from stoker.cli.options import Duration
from tests.cli.templates import group, text, thing, write


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("90", 90), ("90s", 90), ("0.5s", 0.5), ("10m", 600), ("1h30m", 5400), ("2d", 172800)],
)
def test_durations(written, seconds):
    assert Duration().convert(written, None, None) == seconds


@pytest.mark.parametrize("written", ["", "0", "-5", "soon", "1h30", "10ms", "nan", "inf", "1e3"])
def test_what_is_no_duration(stoker, written):
    assert "such as 90s" in stoker.refusal(["delete", "s", f"--timeout={written}"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("apply s", "give a template with -t"),
        ("validate", "give a template with -t"),
        ("graph", "give a stack's name, or a template"),
        ("show \udcff", "argument 2 is not UTF-8"),
        ("aply s", 'did you mean "apply"?'),
        ("apply s --plan p -t t", "--plan cannot be used with --template"),
        ("apply s --plan p --refresh", "--plan cannot be used with --refresh"),
        ("apply s --plan p -P a=1", "--plan cannot be used with --parameter"),
        ("apply s -t t --no-destroy --replace a", "--no-destroy cannot be used with --replace"),
        ("apply s --existing --clear-environment a", "--existing"),
        ("apply s --existing --clear-parameter a -P a=1", '"a" is both given and cleared'),
        ("apply s -t t -P a=1 -P a=2", '"a" is given twice'),
        ("apply s -t t -P a=1 --parameter-file a=f", 'both give "a"'),
        ("apply s -t t --parameter-file a=- --parameter-file b=-", "only one"),
        ("plan s -t t --import a=1 --replace a", 'both name "a"'),
        ("plan s -t t --move a", "write it as OLD=NEW"),
        ("plan s -t t --set cloud=x", "write it as SECTION.KEY=VALUE"),
        ("--os-cloud a plan s -t t --set openstack.cloud=b", '"openstack.cloud" is given twice'),
        ("--state a list --state b", "given twice"),
        ("list --state=", "it is empty"),
        ("recover s --found a=1 --absent a", 'both name "a"'),
        ("signal s a --data 1 --data-file f", "cannot be used with"),
        ("signal s a --data {", "is not JSON"),
        ("graph s -t t", "cannot be used with --template"),
        ("forget s --id 1", "needs the path"),
        ("show s --metadata", "needs the path"),
        ("types Local::File --json-schema", "cannot be used with NAME"),
        ("validate -t t --limit resorces=1", 'did you mean "resources"?'),
        ("validate -t t --limit files=many", "takes a number"),
        ("validate -t t --limit depth=500", "must be at most"),
        ("apply s -t t --concurrency 0", "--concurrency"),
    ],
)
def test_refused_in_words_and_in_json(stoker, line, message):
    assert message in stoker.refusal(line)
    assert message in stoker.json(line, 2)["error"]["message"]
    assert not list(Path().iterdir())


def test_a_malformed_parameter_is_not_repeated(stoker):
    assert "hunter2" not in stoker.refusal("apply s -t t -P hunter2")


def test_state_comes_from_either_side_of_the_verb_or_the_environment(stoker):
    write(a=thing())
    stoker("--state one.db apply first -t main.yaml")
    stoker("apply second -t main.yaml --state two.db", env={"STOKER_STATE": "one.db"})
    assert [each["name"] for each in stoker.json("list", env={"STOKER_STATE": "one.db"})] == [
        "first"
    ]
    assert [each["name"] for each in stoker.json("--state two.db list")] == ["second"]
    assert stoker.json("list") == []
    assert not Path(".stoker").exists()


def test_an_unknown_state_url_is_refused_by_its_scheme_alone(stoker):
    message = stoker.refusal("list --state mysql://me:hunter2@127.0.0.1/state")
    assert "mysql://" in message
    assert "hunter2" not in message


def test_a_state_file_that_is_no_database(stoker):
    Path("notes").write_text("these are my notes\n" * 100)
    write(a=thing())
    assert stoker.json("apply s -t main.yaml --state notes", 2)["error"]["kind"] == "StoreError"
    assert Path("notes").read_text() == "these are my notes\n" * 100


def test_a_flag_wins_over_a_limits_variable(stoker):
    write(many=group(5, thing()))
    low = {"STOKER_LIMIT_RESOURCES": "3"}
    assert "limit" in stoker.refusal("apply s -t main.yaml", env=low)
    stoker("apply s -t main.yaml --limit resources=1KiB", env=low)


def test_settings_come_from_variables_and_then_flags(stoker, monkeypatch):
    monkeypatch.setenv("STOKER_MY_API__URL", "old")
    monkeypatch.setenv("STOKER_MY_API__API_KEY", "k")
    cli = Invocation()
    cli.settings = {"my_api.url": "new", "other.a.b": "c"}
    assert setup.settings(cli) == {"my_api": {"url": "new", "api_key": "k"}, "other": {"a.b": "c"}}


def test_shared_flags_reach_the_engine(stoker, monkeypatch):
    import stoker as package

    seen, real = {}, package.Engine
    monkeypatch.setattr(package, "Engine", lambda *a, **k: seen.update(k) or real(*a, **k))
    write(a=thing())
    stoker(
        "--os-cloud lab apply s -t main.yaml --set a.b=c=d --concurrency 3 --resource-timeout 2m"
    )
    assert seen["settings"] == {"openstack": {"cloud": "lab"}, "a": {"b": "c=d"}}
    assert (seen["concurrency"], seen["resource_timeout"]) == (3, 120)


@pytest.mark.parametrize(
    ("saved", "value"),
    [(b"pw\n", "pw"), (b"\xef\xbb\xbfpw\r\n", "pw"), (b"pw", "pw"), (b"a\nb\n", "a\nb\n")],
)
def test_a_parameter_from_a_file_or_stdin(stoker, saved, value):
    write(parameters={"p": text(hidden=True)}, outputs={"p": {"get_param": "p"}})
    Path("value").write_bytes(saved)
    stoker("apply s -t main.yaml --parameter-file p=value")
    stoker("apply t -t main.yaml --parameter-file p=-", input=saved)
    assert stoker.json("outputs s") == stoker.json("outputs t") == {"p": value}


def test_a_parameter_file_that_cannot_be_used(stoker):
    write(parameters={"p": text()})
    Path("binary").write_bytes(b"\xff\xfe")
    Path("long").write_text("x" * 2000)
    line = "validate -t main.yaml --limit file_size=1KiB --parameter-file p="
    assert "cannot read nowhere" in stoker.refusal(line + "nowhere")
    assert "not UTF-8" in stoker.refusal(line + "binary")
    assert 'past the limit "file_size"' in stoker.refusal(line + "long")


def test_a_bug_is_reported_without_a_traceback(stoker, monkeypatch):
    monkeypatch.setattr(setup, "catalog", lambda cli: 1 / 0)
    result = stoker("types", 1, env={"STOKER_DEBUG": None})
    assert "ZeroDivisionError" in result.stderr
    assert "Traceback" not in result.stderr


def test_what_is_logged_is_told_without_a_traceback(stoker, monkeypatch):
    async def sink(event):
        raise KeyError("hunter2")

    catalog = setup.catalog()
    catalog.add_sink(sink)
    monkeypatch.setattr(setup, "catalog", lambda: catalog)
    write(a=thing())
    told = stoker("apply s -t main.yaml --quiet", env={"STOKER_DEBUG": None}).stderr
    assert told.splitlines()[-1].startswith("error: ")
    assert told.endswith("KeyError (STOKER_DEBUG=1 shows where)\n")
    assert "hunter2" not in told


def test_a_variable_names_the_namespace(stoker):
    Path("empty.yaml").write_text("heat_template_version: wallaby")
    demo = {"STOKER_NAMESPACE": "demo"}
    stoker("apply s -t empty.yaml", env=demo)
    assert [each["name"] for each in stoker.json("list", env=demo)] == ["s"]
    assert "such as demo" in stoker("list").stderr
    assert "no stack" in stoker.refusal("delete s")
