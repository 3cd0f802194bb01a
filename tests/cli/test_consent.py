"""Nothing is destroyed, and no value is dropped, unless a person agrees."""

import json
from pathlib import Path

import pytest

from tests.cli.templates import file, resource, text, thing, write


@pytest.fixture
def about_to_lose_b(stoker):
    """Both the template and the earlier revision lack `b`."""
    write(a=thing())
    stoker("apply s -t main.yaml")
    write(a=thing(), b=file("b"))
    assert "[y/N]" not in stoker("apply s -t main.yaml").output
    write(a=thing())


@pytest.mark.parametrize("line", ["apply s -t main.yaml", "delete s", "rollback s"])
def test_a_terminal_is_asked_before_anything_is_destroyed(
    stoker, at_terminal, about_to_lose_b, line
):
    for answer in ("n\n", "\n", "", "yesterday\n"):
        assert "- delete b" in stoker(line, 2, input=answer).stderr
        assert Path("b").exists()
    stoker(line, input="y\n")
    assert not Path("b").exists()


@pytest.mark.parametrize("line", ["apply s -t main.yaml", "rollback s"])
def test_with_no_terminal_it_takes_yes(stoker, about_to_lose_b, line):
    refusal = stoker.refusal(line, input="y\n")
    assert "would delete b" in refusal and "--yes" in refusal
    assert stoker.json(line, 2)["error"]["kind"] == "Rejected"
    assert Path("b").exists()
    stoker(f"{line} --yes")
    assert not Path("b").exists()


def test_a_saved_plan_is_consent(stoker, about_to_lose_b):
    stoker("plan s -t main.yaml --out saved")
    stoker("apply s --plan saved")
    assert not Path("b").exists()


def test_yes_skips_the_question(stoker, at_terminal, about_to_lose_b):
    assert "[y/N]" not in stoker("apply s --existing --replace a --yes").output
    assert "[y/N]" not in stoker("delete s --yes").output


@pytest.fixture
def password(stoker):
    """Gives what the stack's password is now."""
    parameters = {"pw": text("changeme", hidden=True), "size": text("small")}
    write(parameters=parameters, outputs={"pw": {"get_param": "pw"}})
    Path("prod.yaml").write_text("parameters: {pw: live}")
    Path("dev.yaml").write_text("parameters: {pw: dev}")
    Path("size.yaml").write_text("parameter_defaults: {size: large}")
    return lambda: stoker.json("outputs s")["pw"]


@pytest.mark.parametrize("verb", ["plan", "apply --yes"])
def test_a_parameter_that_is_left_out_is_refused(stoker, password, verb):
    stoker("apply s -t main.yaml -P pw=live")
    refusal = stoker.refusal(f"{verb} s -t main.yaml")
    assert "--existing" in refusal and "--clear-parameter pw" in refusal and "live" not in refusal
    stoker("apply s -t main.yaml -e prod.yaml")  # the same value, by another way
    assert password() == "live"


def test_a_parameter_goes_when_it_is_cleared_or_the_template_drops_it(stoker, password):
    stoker("apply s -t main.yaml -P pw=live -P size=large")
    stoker("apply s -t main.yaml -P size=large --clear-parameter pw")
    assert password() == "changeme"
    write()
    stoker("apply s -t main.yaml")


@pytest.mark.parametrize(
    ("given", "absent"),
    [("", "prod.yaml"), ("-e size.yaml", "prod.yaml"), ("-e prod.yaml", "size.yaml")],
)
def test_an_environment_that_is_left_out_is_refused(stoker, password, given, absent):
    stoker("apply s -t main.yaml -e prod.yaml")
    stoker("apply s --existing -e size.yaml")
    refusal = stoker.refusal(f"apply s -t main.yaml --yes {given}")
    assert "--existing" in refusal and f"--clear-environment {absent}" in refusal
    assert password() == "live"


def test_another_environment_cannot_take_the_place_of_one(stoker, password):
    stoker("apply s -t main.yaml -e prod.yaml")
    assert "prod.yaml" in stoker.refusal("apply s -t main.yaml -e dev.yaml")
    misspelt = stoker.refusal("apply s -t main.yaml -e dev.yaml --clear-environment prd.yaml")
    assert 'did you mean "prod.yaml"' in misspelt
    stoker("apply s -t main.yaml -e dev.yaml --clear-environment prod.yaml")
    assert password() == "dev"


def test_an_environment_may_be_renamed_or_edited(stoker, password):
    stoker("apply s -t main.yaml -e prod.yaml")
    Path("prod.yaml").rename("live.yaml")
    stoker("apply s -t main.yaml -e live.yaml")
    Path("live.yaml").write_text("parameters: {size: large}")
    assert "falls back" in stoker("apply s -t main.yaml -e live.yaml").stderr
    assert password() == "changeme"


def test_a_failed_adoption_is_not_deleted(stoker):
    write(a=file("a"), b=resource("OS::Heat::RandomString"))
    stoker("apply s -t main.yaml")
    data = stoker.json("export s")
    stoker("forget s")
    data["resources"]["b"] |= {"stoker": {}, "resource_data": {}}
    Path("data").write_text(json.dumps(data))
    stoker("adopt s data", 1)
    assert "`stoker forget s`" in stoker.refusal("delete s --yes")
    assert Path("a").exists()


def test_an_adopted_stack_keeps_its_parameters_until_they_are_given_again(stoker, password):
    stoker("apply s -t main.yaml -P pw=live")
    stoker("abandon s --out data")
    stoker("adopt s data")
    assert "changes pw" in stoker.refusal("apply s -t main.yaml -e size.yaml")
    assert "changes pw" in stoker.refusal("apply s -t main.yaml -e dev.yaml")
    stoker("apply s -t main.yaml -e prod.yaml -e size.yaml")
    assert password() == "live"


def test_no_other_value_slips_into_the_place_of_one_that_is_left_out(stoker, password):
    Path("stage").mkdir()
    Path("prod.yaml").rename("stage/dev.yaml")
    stoker("apply s -t main.yaml -e dev.yaml -e stage/dev.yaml")
    assert "stage/dev.yaml" in stoker.refusal("apply s -t main.yaml -e dev.yaml")
    Path("stage/dev.yaml").write_text("")
    assert "changes pw" in stoker.refusal("apply s -t main.yaml -e dev.yaml -e stage/dev.yaml")
    stoker("apply t -t main.yaml -e dev.yaml -P pw=live")
    assert "--clear-parameter pw" in stoker.refusal("apply t -t main.yaml -e dev.yaml")


@pytest.fixture
def marked_after_a_failure(stoker):
    write(db=thing(), a=file("folder/a"))
    stoker("apply s -t main.yaml", 1)
    Path("folder").mkdir()
    stoker("mark-unhealthy s db")


def test_recover_refuses_what_the_failed_run_was_not_to_destroy(stoker, marked_after_a_failure):
    refusal = stoker.refusal("recover s")
    assert "would replace db" in refusal and "--yes" in refusal and not Path("folder/a").exists()
    stoker("recover s --yes")
    assert Path("folder/a").exists()


def test_recover_asks_on_a_terminal(stoker, at_terminal, marked_after_a_failure):
    assert "! replace db" in stoker("recover s", 2, input="n\n").stderr
    stoker("recover s", input="y\n")
    assert Path("folder/a").exists()
