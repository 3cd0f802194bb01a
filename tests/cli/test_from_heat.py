"""`adopt --from-heat` leaves a stack either whole in stoker, or Heat's alone."""

import copy
from types import SimpleNamespace

import pytest

from stoker_openstack.heat import RunningHeat
from tests.cli.templates import resource, text

DONE = {"action": "CREATE", "status": "COMPLETE", "resource_data": {}, "metadata": {}}
WORD = {"type": "OS::Heat::RandomString", "resource_id": "w", "attributes": {"value": "in-use"}}


@pytest.fixture
def heat(monkeypatch):
    held = resource("OS::Heat::Value", value={"get_param": "key"})
    template = {
        "heat_template_version": "wallaby",
        "parameters": {"key": text(hidden=True)},
        "resources": {"word": resource(WORD["type"]), "held": held},
        "outputs": {"word": {"value": {"get_attr": ["word", "value"]}}},
    }
    resources = {"word": DONE | WORD, "held": DONE | {"type": held["type"], "resource_id": "h"}}
    data = {"id": "in-heat", "template": template, "resources": resources, "files": {}}
    heat = SimpleNamespace(data=data | {"environment": {"parameters": {"key": "******"}}}, freed=[])

    async def export(self, name):
        return copy.deepcopy(heat.data)

    async def let_go(self, stack_id, is_adopted):
        heat.freed.append((stack_id, is_adopted("w"), is_adopted("another")))
        return ""

    monkeypatch.setattr(RunningHeat, "create", classmethod(lambda cls, session: cls(None)))
    for each in (export, let_go):
        monkeypatch.setattr(RunningHeat, each.__name__, each)
    return heat


def test_a_hidden_value_is_asked_for_by_name_and_then_heat_lets_go(stoker, heat):
    assert 'hides the value of the parameter "key"' in stoker.refusal("adopt s --from-heat")
    said = stoker("adopt s --from-heat -P key=the-key").output
    assert "no changes" in said and "--let-go" in said and "the-key" not in said
    assert (stoker.json("outputs s"), heat.freed) == ({"word": "in-use"}, [])
    stoker("adopt s --let-go")
    assert heat.freed == [("in-heat", True, False)]


def test_an_adoption_whose_next_apply_would_destroy_is_undone(stoker, heat):
    heat.data["resources"]["word"] |= {"action": "CHECK", "status": "FAILED"}
    assert "would destroy" in stoker("adopt s --from-heat --let-go -P key=k", 2).stderr
    assert (stoker.json("list"), heat.freed) == ([], [])
    stoker("adopt s --from-heat --yes -P key=k")


def test_an_adoption_that_fails_is_undone(stoker, heat):
    heat.data["resources"]["word"]["attributes"] = {}
    assert "still Heat's" in stoker("adopt s --from-heat --let-go -P key=k", 1).stderr
    assert (stoker.json("list"), heat.freed) == ([], [])
