import json
import subprocess
from pathlib import Path

import pytest

from tests.cli.templates import text, thing, write

PROJECT = """\
state = "state/ledger.db"

[stacks.dev]
template = "main.yaml"
environments = ["dev.yaml"]
secrets = { password = "DEV_PASSWORD" }

[stacks.prod]
template = "main.yaml"
environments = [
  "prod.yaml",
]
secrets.password = "PROD_PASSWORD"
"""


def save(content):
    Path("stoker.toml").write_bytes(content if isinstance(content, bytes) else content.encode())


def write_main(name="t"):
    values = {each: {"get_param": each} for each in ("size", "password")}
    write(parameters={"size": text(), "password": text()}, outputs=values, **{name: thing()})


@pytest.fixture(autouse=True)
def project(stoker, monkeypatch):
    write_main()
    for stack, size in (("dev", "small"), ("prod", "large")):
        Path(f"{stack}.yaml").write_text(f"parameters: {{size: {size}}}")
        monkeypatch.setenv(f"{stack.upper()}_PASSWORD", f"hunter2-of-{stack}")
    save(PROJECT)


def test_a_stack_needs_no_flag_from_any_folder(stoker, monkeypatch, tmp_path):
    Path("deep/down").mkdir(parents=True)
    monkeypatch.chdir("deep/down")
    # The template does not hide the password.
    shown = "".join(stoker(f"{verb} prod").output for verb in ("plan", "apply", "show"))
    assert "hunter2" not in shown and "large" in shown
    assert stoker.json("outputs prod")["password"] == "hunter2-of-prod"
    monkeypatch.chdir(tmp_path)
    assert stoker("plan prod").stdout == "prod: no changes\n" and Path("state/ledger.db").exists()


def test_with_no_state_named_it_is_beside_the_file(stoker, monkeypatch, tmp_path):
    save(PROJECT.partition("\n")[2])
    Path("deep").mkdir()
    monkeypatch.chdir("deep")
    stoker("apply dev")
    assert (tmp_path / ".stoker/state.db").exists()


def test_flags_win(stoker, monkeypatch):
    monkeypatch.delenv("PROD_PASSWORD")
    assert "stoker.toml:13:1" in stoker.refusal("plan prod")
    assert "checked only in part" in stoker("validate prod").stdout
    outputs = stoker.json("apply prod -P password=given -P size=huge --state other.db")["outputs"]
    assert outputs == {"size": "huge", "password": "******"} and not Path("state").exists()
    stoker("apply prod --existing --state other.db")


def test_prod_is_not_given_devs_files_by_a_slip(stoker):
    for files in ("-e dev.yaml", "-e prod.yaml -e ./dev.yaml", "--existing -e dev.yaml"):
        assert 'is a file of "dev"' in stoker.refusal(f"apply prod {files} --yes")
    for odd in ('""', "x" * 300):
        stoker.refusal(f"apply prod -e {odd}")
    assert 'did you mean "prod"' in stoker.refusal("apply prdo")


def test_each_stack_has_its_cloud(stoker, monkeypatch):
    save(PROJECT + 'cloud = "far"\n')
    monkeypatch.setenv("OS_CLOUD", "near")
    write(
        "net.yaml", parameters={"size": text(), "password": text()}, n={"type": "OS::Neutron::Net"}
    )
    assert '"far"' in stoker("apply prod -t net.yaml", 1).stderr
    assert '"other"' in stoker("apply prod -t net.yaml --os-cloud other", 1).stderr


def test_refactors_are_carried_by_the_file(stoker):
    stoker("apply prod")
    before = stoker.json("show prod t")["physical_id"]
    write_main("renamed")
    save(PROJECT + 'moves = { t = "renamed" }\n')
    stoker("apply prod")
    assert stoker("plan prod").stdout == "prod: no changes\n"
    write("rest.yaml", parameters={"size": text(), "password": text()})
    write_main("taken")
    save(PROJECT + 'moves = { t = "renamed", renamed = "/dev/taken" }\n')
    assert "`stoker apply dev` comes first" in stoker.refusal("apply prod -t rest.yaml --yes")
    stoker("apply dev")
    assert stoker.json("show dev taken")["physical_id"] == before
    stoker("delete prod")


@pytest.mark.parametrize("line", ['moves = { t = "/dev/t" }', 'retain = ["t"]'])
def test_what_is_to_be_kept_is_not_deleted_with_its_stack(stoker, line):
    stoker("apply prod")
    save(f"{PROJECT}{line}\n")
    for command in ("delete prod", "plan prod --delete"):
        assert "comes first" in stoker.refusal(command)
    write("rest.yaml", parameters={"size": text(), "password": text()})
    assert "- delete" not in stoker("plan prod --existing -t rest.yaml", 2 * ("/" in line)).output


def test_a_rollback_can_keep_what_has_been_renamed(stoker):
    stoker("apply prod")
    before = stoker.json("show prod t")["physical_id"]
    write_main("renamed")
    save(PROJECT + 'moves = { t = "renamed" }\n')
    stoker("apply prod")
    assert "--move renamed=t" in stoker.refusal("rollback prod")
    stoker("rollback prod --move renamed=t")
    assert stoker.json("show prod t")["physical_id"] == before
    stoker("apply prod")
    assert stoker.json("show prod renamed")["physical_id"] == before


def test_a_strict_validation_needs_no_secret(stoker, monkeypatch):
    monkeypatch.delenv("PROD_PASSWORD")
    stoker("validate prod --strict")
    Path("prod.yaml").write_text("{}")
    assert '"size" has no value' in stoker.refusal("validate prod --strict")


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("environments = [\n", "enviroments = [\n", 10, 'did you mean "environments"'),
        ('["dev.yaml"]', '"dev.yaml"', 5, "must be a list of text"),
        ('"prod.yaml"', '"prdo.yaml"', 10, 'did you mean "prod.yaml"'),
        ('"DEV_PASSWORD"', '"pa$$ word"', 6, "no variable's name"),
        ('"DEV_PASSWORD" }', '"DEV_PASSWORD"', 6, "not TOML"),
        ("[stacks.dev]", "[stacks.eu.dev]", 3, "put quotes around"),
        ("[stacks.dev]", "[stack.dev]", 3, 'did you mean "stacks"'),
        ('[stacks.dev]\ntemplate = "main.yaml"', "[stacks.dev]", 3, "has no template"),
        ('"PROD_PASSWORD"', '"PROD_PASSWORD"\nplugins = []', 14, "at the top"),
        ('"PROD_PASSWORD"', '"PROD_PASSWORD"\nmoves.t = "/deb/t"', 14, 'did you mean "dev"'),
        ('"PROD_PASSWORD"', '"PROD_PASSWORD"\nmoves."/dev" = "t"', 14, "/STACK/PATH"),
        ("secrets.password", "secrets.pasword", 13, 'did you mean "password"'),
        ('"PROD_PASSWORD"', '"PROD_PASSWORD"\nimports.z = "1"', 14, 'no resource "z"'),
        ('db"\n', 'db"\nplugins = ["cor"]', 2, 'did you mean "core"'),
        ('db"\n', 'db"\nplugins = ["stoker>=99"]', 2, "its version is"),
        ('db"\n', 'db"\nplugins = ["a b"]', 2, "not written as it should be"),
    ],
)
def test_a_mistake_has_its_line(stoker, old, new, line, message):
    save(PROJECT.replace(old, new))
    refusal = stoker.refusal("plan prod")
    assert refusal.startswith(f"stoker.toml:{line}:") and message in refusal
    assert "pa$$" not in refusal


def test_a_file_from_windows_is_the_same(stoker):
    save("\ufeff" + PROJECT.replace("\n", "\r\n"))
    stoker("plan prod")
    save(PROJECT.encode("utf-16"))
    assert "save the file as UTF-8" in stoker.refusal("plan prod")


def test_a_required_plugin_cannot_be_left_out(stoker, monkeypatch):
    save('plugins = ["local", "stoker>=0.1"]\n' + PROJECT)
    stoker("apply prod")
    monkeypatch.setenv("STOKER_DISABLE", "local")
    for verb in ("plan", "apply", "delete"):
        assert "local is required, but it is disabled" in stoker.refusal(f"{verb} prod")
    assert stoker.json("check prod", 4)["answer"] == "unknown"
    assert stoker.json("show prod")["status"] == "CREATE_COMPLETE"


def test_check_all_gives_the_gravest_answer(stoker):
    stoker("apply prod")
    found = stoker.json("check --all", 4)["stacks"]
    assert {name: each["answer"] for name, each in found.items()} == {
        "dev": "unknown",
        "prod": "ok",
    }
    stoker("mark-unhealthy prod t")
    assert stoker.json("check --all", 1)["answer"] == "drifted"
    stoker("apply dev")
    stoker("apply prod --yes")
    assert stoker("check --all -q").stdout == "dev: CHECK_COMPLETE\nprod: CHECK_COMPLETE\n"
    stoker.refusal("check prod --all")


def test_who_did_what(stoker, monkeypatch):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    monkeypatch.setenv("STOKER_ACTOR", "the-job")
    stoker(["apply", "prod", "-m", "first\x1b[2J"])
    write_main("other")
    stoker("export prod -m audit")
    stoker("abandon prod --out prod.json")
    assert [(e["verb"], e["actor"], e["commit"]) for e in stoker.json("history prod")] == [
        ("apply", "the-job", commit),
        ("export", "the-job", f"{commit}-dirty"),
        ("abandon", "the-job", f"{commit}-dirty"),
    ]
    table = stoker("history prod").stdout
    assert f"{commit[:10]}-dirty  audit" in table and "\x1b" not in table

    abandoned = stoker.json("history prod")[0]["stack_id"]
    stoker("adopt prod prod.json")
    stoker("protect prod t")
    stoker("protect prod t --lift")
    assert [each["lifted"] for each in stoker.json("history prod")] == [False, False, True]
    found = stoker("history prod")
    assert "protect t (lifted)" in found.stdout and f"stoker history {abandoned}" in found.stderr


def test_a_delete_is_previewed_saved_shown_and_carried_out(stoker):
    stoker("apply prod")
    printed = stoker("plan prod --delete --out gone.plan").stdout
    assert "- delete t" in printed and stoker("show-plan gone.plan").stdout == printed
    assert stoker("show-plan gone.plan --markdown").stdout.startswith("**prod**: 1 to delete")
    assert stoker.json("show-plan gone.plan") == json.loads(Path("gone.plan").read_text())
    assert "another state" in stoker.refusal("apply prod --plan gone.plan --state wrong.db")
    stoker.refusal("plan prod --delete --refresh")
    stoker("check prod")
    assert stoker.json("apply prod --plan gone.plan")["status"] == "DELETE_COMPLETE"
