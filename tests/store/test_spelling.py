"""`stored.py` covers every field that reaches the ledger, so a rename alone fails here."""

import json
from pathlib import Path

import pytest

from stoker.converge.plan import Edits
from stoker.converge.walk.values import OutputValue
from stoker.engine.views import Output
from stoker.errors import Failure
from stoker.ledger import stored
from stoker.ledger.records import Event, Revision

DEFAULTS = Path(__file__).with_name("formats") / "defaults.json"


@pytest.mark.parametrize("kind", stored.RECORDS)
def test_a_record_has_the_fields_and_defaults_that_ledgers_rely_on(kind):
    spelling = stored.RECORDS[kind]
    assert set(spelling.names.values()) == set(kind.__annotations__)
    defaults = {name: getattr(kind, name, "(required)") for name in kind.__annotations__}
    now = json.loads(json.dumps(spelling.dump(defaults)))
    released = json.loads(DEFAULTS.read_text())[kind.__name__]
    assert {key: now.get(key, "(missing)") for key in released} == released


@pytest.mark.parametrize(
    ("kind", "released"),
    [
        (Event, "cursor time run resource type physical_id status reason kind stack_id"),
        (Failure, "path action reason"),
        (Revision, "template files environment parameters salt environments secret"),
    ],
)
def test_a_list_keeps_its_order_and_grows_only_by_fields_with_defaults(kind, released):
    required = [name for name in kind._fields if name not in kind._field_defaults]
    assert list(kind._fields[: len(released.split())]) == released.split()
    assert set(required) <= set(released.split())


@pytest.mark.parametrize(
    ("spelling", "kind"),
    [(stored.EDITS, Edits), (stored.OUTPUT, Output), (stored.OUTPUT, OutputValue)],
)
def test_a_map_has_every_field(spelling, kind):
    assert set(spelling.names.values()) == set(kind._fields)
