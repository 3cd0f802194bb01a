from pathlib import Path

import pytest

from tests.cli.templates import write, write_web

HEAD = "heat_template_version: wallaby\n"
MISSPELT = (
    HEAD + "resources:\n  a:\n    type: OS::Heat::TestResource\n    properties:\n      valu: 1\n"
)


@pytest.fixture
def nested_fault(stoker):
    Path("app/parts").mkdir(parents=True)
    Path("app/main.yaml").write_text(HEAD + "resources:\n  x: {type: parts/inner.yaml}\n")
    Path("app/parts/inner.yaml").write_bytes(
        b"\xef\xbb\xbf" + MISSPELT.replace("\n", "\r\n").encode()
    )


def test_a_valid_template(stoker):
    write_web()
    assert stoker("validate -t main.yaml").stdout == "main.yaml is valid: 6 resources\n"
    assert list(stoker.json("validate -t main.yaml")["parameters"]) == ["size"]


@pytest.mark.parametrize("verb", ["validate", "plan s", "apply s", "graph"])
def test_a_fault_has_its_place_its_line_and_its_fix(stoker, nested_fault, verb):
    first, *rest = stoker.refusal(f"{verb} -t app/main.yaml").splitlines()
    assert first.startswith("app/parts/inner.yaml:6:7: error: resources.a.properties.valu: ")
    assert rest == [
        "  6 |       valu: 1",
        "    |       ^",
        '  did you mean "value"?',
        "1 error; nothing was changed",
    ]
    assert not Path(".stoker").exists()


def test_a_file_is_named_from_the_current_directory(stoker, nested_fault, monkeypatch):
    monkeypatch.chdir("app/parts")
    (fault,) = stoker.json("validate -t ../main.yaml", 2)["error"]["faults"]
    assert (fault["location"]["file"], fault["location"]["line"]) == ("inner.yaml", 6)


@pytest.mark.parametrize(
    ("template", "environment"),
    [
        ("parameters:\n  p:\n    type: number\n    hidden: true\n    default: hunter2\n", ""),
        (
            "parameters:\n  p:\n    type: number\n    hidden: true\n    default:\n      hunter2\n",
            "",
        ),
        ("parameters:\n  p: {type: strng, default: hunter2}\n", ""),
        ("parameters:\n  p:\n    default:\n      [hunter2, }\n", ""),
        ("parameters:\n  p: {type: number, hidden: true}\n", "parameters:\n  p: hunter2\n"),
        (
            MISSPELT.removeprefix(HEAD).replace("valu: 1", "pasword: hunter2"),
            "",
        ),
    ],
)
def test_a_line_that_may_hold_a_secret_is_not_quoted(stoker, template, environment):
    Path("main.yaml").write_text(HEAD + template)
    Path("env.yaml").write_text(environment)
    message = stoker.refusal("validate -t main.yaml -e env.yaml")
    assert ".yaml:" in message
    assert "hunter2" not in message


@pytest.mark.parametrize("verb", ["validate", "plan s", "apply s"])
def test_a_warning_is_printed_once_and_stops_nothing(stoker, verb):
    Path("main.yaml").write_text(HEAD + "description: one\ndescription: two\n")
    assert stoker(f"{verb} -t main.yaml").stderr.count("main.yaml:3:1: warning: ") == 1


def test_files_that_cannot_be_read(stoker):
    write_web()
    assert "no such file" in stoker.refusal("validate -t absent.yaml")
    assert "cannot read the environment" in stoker.refusal("validate -t main.yaml -e .")


def test_a_url_is_fetched_only_when_allowed(stoker, respx_mock):
    route = respx_mock.get("http://127.0.0.1/main.yaml").respond(text=HEAD)
    assert "--allow-urls" in stoker.refusal("validate -t http://127.0.0.1/main.yaml")
    assert not route.called
    stoker("validate -t http://127.0.0.1/main.yaml --allow-urls")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("verb", ["validate", "plan s", "apply s"])
def test_a_file_that_get_file_turns_into_base64_is_warned_of(stoker, verb, encoding):
    Path("boot.sh").write_text("# by René\n", encoding)
    Path("plain.sh").write_text("# by René\n", "utf-8")
    write("inner.yaml", outputs={name: {"get_file": name} for name in ("boot.sh", "plain.sh")})
    write(inner={"type": "inner.yaml"})
    (line,) = (n for n in stoker(f"{verb} -t main.yaml").stderr.splitlines() if "warning" in n)
    assert line.startswith("inner.yaml:") and '"boot.sh" is not UTF-8' in line and "base64" in line


@pytest.mark.parametrize("text", ["!Zq8", "!!Zq8", "!<Zq8> x", "!!Zq8 [x]", "!Zq8 {}", "!a!Zq8"])
def test_a_secret_that_is_taken_for_a_tag_is_not_quoted(stoker, text):
    write(parameters={"phrase": {"type": "string", "hidden": True}})
    Path("env.yaml").write_text(f"parameters:\n  phrase: {text}\n")
    refusal = stoker.refusal("validate -t main.yaml -e env.yaml")
    assert refusal.startswith("env.yaml:2:") and "Zq8" not in refusal
