from pathlib import Path

import pytest

from tests.cli.templates import file, resource, thing, write


@pytest.fixture
def page(stoker):
    write("inner.yaml", page=file("page", "hello"))
    write(site={"type": "inner.yaml"})
    stoker("apply s -t main.yaml")
    return Path("page")


def test_check_shows_drift_and_refresh_repairs_it(stoker, page):
    assert stoker.json("check s")["drift"] == {}
    page.chmod(0o600)
    assert 'mode: is "0600", should be its default' in stoker("check s", 1).stdout
    assert list(stoker.json("check s", 1)["drift"]) == ["site/page"]
    assert "(drifted)" in stoker("plan s --existing --refresh").stdout
    stoker("apply s --existing --refresh")
    assert page.stat().st_mode & 0o777 == 0o644
    stoker("check s")


def test_check_tells_of_what_has_vanished(stoker, page):
    page.unlink()
    assert stoker("check s", 1).stderr.splitlines()[-1].startswith("  site/page: ")


@pytest.mark.parametrize("path", ["", "site/page"])
def test_protection_stops_a_delete_until_it_is_lifted(stoker, page, path):
    stoker(f"protect s {path}")
    assert "protected" in stoker(f"show s {path}").stdout
    assert "--lift" in stoker.refusal("delete s")
    assert stoker.json(f"protect s {path} --lift")["protected"] is False
    stoker("delete s")
    assert not page.exists()


def test_mark_unhealthy(stoker):
    write(a=thing())
    stoker("apply s -t main.yaml")
    stoker("mark-unhealthy s a --reason 'it smokes'")
    assert "it smokes" in stoker("show s a").stdout
    assert "! replace a" in stoker("plan s --existing").stdout
    stoker("mark-unhealthy s a --reset")
    stoker("plan s --existing --exit-code")


@pytest.mark.parametrize("path", ["", "site/page"])
def test_forget_lists_what_it_leaves_behind(stoker, page, at_terminal, path):
    stoker(f"forget s {path}", 2, input="n\n")
    assert str(page.resolve()) in stoker(f"forget s {path} --yes").stdout
    assert page.exists()
    stoker("show s site/page", 2)


def test_suspend_and_resume(stoker):
    write(a=thing())
    stoker("apply s -t main.yaml")
    assert stoker("suspend s").stdout == "s: SUSPEND_COMPLETE\n"
    assert stoker.json("apply s -t main.yaml", 2)["error"]["kind"] == "Conflict"
    assert stoker.json("resume s")["status"] == "RESUME_COMPLETE"


def test_recover_tries_a_failed_run_again(stoker):
    write(a=file("folder/a"))
    stoker("apply s -t main.yaml", 1)
    Path("folder").mkdir()
    stoker("recover s")
    assert Path("folder/a").exists()


def test_a_signal_scales_a_group(stoker):
    write(
        pool=resource("OS::Heat::AutoScalingGroup", min_size=1, max_size=3, resource=thing()),
        up=resource(
            "OS::Heat::ScalingPolicy",
            auto_scaling_group_id={"get_resource": "pool"},
            adjustment_type="change_in_capacity",
            scaling_adjustment=1,
        ),
    )
    stoker("apply s -t main.yaml")
    stoker("signal s up")
    assert len(stoker.json("resources s pool")) == 2
    stoker("signal s up --data-file -", input='{"why": "load"}')
    assert len(stoker.json("resources s pool")) == 3


@pytest.mark.parametrize("line", ["cancel s", "clear-hook s site/page", "signal s site/page"])
def test_what_makes_no_sense_for_a_stack_at_rest_is_refused(stoker, page, line):
    assert stoker.refusal(line).startswith("error: ")
