"""A plugin in Heat's style, from a folder, with no cloud."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from stoker import Catalog, InvalidInput
from stoker.plugin import Refused

from stoker_heat_compat.source import HeatTypes


@pytest.fixture
def shelf(tmp_path):
    return tmp_path / "shelf"


@pytest.fixture
def notes(shelf):
    def notes(**properties):
        return {
            "note": {"type": "Acme::Note", "properties": {"shelf": str(shelf), **properties}},
            "shelf": {"type": "Acme::Shelf", "properties": {"path": str(shelf)}},
        }

    return notes


def texts(shelf):
    return [json.loads(each.read_text())["text"] for each in shelf.iterdir()]


async def test_a_life_cycle_in_the_order_that_add_dependencies_gives(open_stack, notes, shelf):
    async with open_stack() as stack:
        first = (await stack.apply(notes()))["note"]
        assert (texts(shelf), first.attributes["length"]) == (["hello"], 5)
        assert first.physical_id.endswith(".json")
        assert await stack.steps(notes(text="hello")) == {}
        second = (await stack.apply(notes(text="goodbye")))["note"]
        assert (texts(shelf), second.physical_id) == (["goodbye"], first.physical_id)
        await stack.delete()
    assert not shelf.exists()


async def test_drift_and_vanishing_are_mended(open_stack, notes, shelf):
    async with open_stack() as stack:
        path = Path((await stack.apply(notes()))["note"].physical_id)
        path.write_text('{"text": "scribble"}')
        assert "drifted: text" in (await (await stack.engine.check("s")).wait()).reason
        await stack.apply(notes(), refresh=True)
        assert texts(shelf) == ["hello"]
        path.unlink()
        await stack.apply(notes(), refresh=True)
        assert texts(shelf) == ["hello"]


async def test_a_replacement_is_always_in_a_plan_first(open_stack, notes, shelf):
    async with open_stack() as stack:
        await stack.apply(notes())
        assert await stack.steps(notes(text="foreseen")) == {"note": "replace"}
        assert "the next plan lists that" in (await stack.run(notes(text="anew"))).reason
        assert texts(shelf) == ["hello"]
        assert await stack.steps(notes()) == {"note": "update"}
        assert await stack.steps(notes(text="anew")) == {"note": "replace"}
        await stack.apply(notes(text="anew"))
        assert texts(shelf) == ["anew"]


async def test_a_create_that_fails_half_way_leaks_nothing(open_stack, notes, shelf):
    async with open_stack() as stack:
        assert "it broke half way" in (await stack.run(notes(text="fail"))).reason
        await stack.delete()
    assert not shelf.exists()


@pytest.mark.parametrize(
    ("properties", "complaint"),
    [({"text": "x" * 21}, "20"), ({"txet": "a"}, "text"), ({"text": "forbidden"}, "not allowed")],
)
async def test_a_plan_refuses_what_the_schema_or_validate_does(
    open_stack, notes, properties, complaint
):
    async with open_stack() as stack:
        with pytest.raises(InvalidInput, match=complaint):
            await stack.steps({"note": notes(**properties)["note"]})


async def test_a_password_is_masked(open_stack, notes):
    async with open_stack() as stack:
        assert "sesame" not in str((await stack.apply(notes(password="sesame")))["note"].properties)


async def test_a_signal_reaches_the_plugin(open_stack):
    counter = {"counter": {"type": "Acme::Counter"}}
    async with open_stack() as stack:
        await stack.apply(counter)
        for number in (2, 3):
            await (await stack.engine.signal("s", "counter", {"add": number})).outputs()
        assert (await stack.apply(counter, refresh=True))["counter"].attributes["total"] == 5


def test_a_native_type_wins_and_heat_is_not_imported_for_it():
    script = """
import sys, stoker
assert stoker.Catalog().find("OS::Neutron::Net").cls.__module__.startswith("stoker_openstack")
assert "heat" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_each_of_heats_types_loads_or_is_refused_by_name():
    catalog, loaded = Catalog(), 0
    for name in (each for each in HeatTypes({}).names() if each.startswith("Heat::")):
        try:
            assert "do not hold for it" in catalog.find(name).cls.__doc__
            loaded += 1
        except Exception as error:
            assert "which is not there" in str(error), name
    print(f"{loaded} of Heat's types load")
    assert loaded > 130


def test_an_entry_point_is_loaded(tmp_path):
    (tmp_path / "vendor.py").write_text(
        "from heat.engine import resource\n"
        "class Thing(resource.Resource): properties_schema = {}\n"
        "def resource_mapping(): return {'Vendor::Thing': Thing}\n"
    )
    (about := tmp_path / "vendor-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: vendor\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[stoker_heat_compat]\nvendor = vendor\n")
    command = [sys.executable, "-m", "stoker", "types", "Vendor::Thing"]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "stays in doubt" in shown.stdout


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [({"plugin_dir": "x"}, "plugin_dirs"), ({"plugin_dirs": "absent"}, "which is no folder")],
)
def test_a_bad_setting_is_refused(settings, complaint):
    with pytest.raises(Refused, match=complaint):
        HeatTypes({"heat_compat": settings}).find("Acme::Note")
