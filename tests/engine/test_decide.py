"""`decide` and `decide_removal`, as tables."""

import pytest

from stoker import Catalog
from stoker.converge.walk.decide import Desired, Fate, choose, decide, decide_removal
from stoker.converge.walk.goal import ResolvedType
from stoker.ledger import stored
from stoker.ledger.records import Row, Stack
from stoker.ledger.state import StackState
from stoker.plugin import UNKNOWN, Invalid, Resource, prop


class Disk(Resource):
    size: int = prop("Grows in place.", default=1, update_allowed=True)
    zone: str = prop("Needs a new object.", default="a")
    kind: str = prop("Never changes.", default="ssd", immutable=True)

    def needs_replacement(self, old):
        return "it cannot shrink" if self.size < old.size else None

    async def handle_reclaim(self, ctx): ...


VALUES = {"size": 1, "zone": "a", "kind": "ssd"}
TYPE = ResolvedType(Disk, "Disk", None, False, frozenset({"kind"}))
CATALOG = Catalog(installed=False)


def row(**fields):
    """A complete row, with any fields given as the ledger spells them."""
    whole = {"id": "r", "stack_id": "s", "name": "d", "plugin": "Disk", "physical_id": "id"}
    return stored.load(Row, whole | {"properties": VALUES, "token": "t"} | fields)


def desired(metadata=None, external_id=None, **changes):
    return Desired(TYPE, VALUES | changes, metadata=metadata or {}, external_id=external_id)


CREATING, UPDATING = {"pending": "CREATE"}, {"pending": "UPDATE", "unsure": {"size": 2}}
TABLE = {
    "no row": (None, {}, "create"),
    "a placeholder": ({"physical_id": ""}, {}, "create"),
    "no change": ({}, {}, "keep"),
    "a property that changes in place": ({}, {"size": 2}, "update"),
    "metadata": ({}, {"metadata": {"k": 1}}, "update"),
    "true is not 1": ({}, {"size": True}, "update"),
    "a property that does not": ({}, {"zone": "b"}, "replace"),
    "the type asks for it": ({}, {"size": 0}, "replace"),
    "an unknown value that could force it": ({}, {"zone": UNKNOWN}, "replace?"),
    "an unknown value that the type would read": ({}, {"size": UNKNOWN}, "replace?"),
    "unknown metadata": ({}, {"metadata": UNKNOWN}, "update?"),
    "another plugin": ({"plugin": "Tape"}, {}, "replace"),
    "vanished": ({"vanished": True}, {}, "replace"),
    "marked unhealthy": ({"unhealthy": True}, {}, "replace"),
    "released": ({"released": True}, {}, "replace"),
    "released, but it can reclaim": ({"lent": True}, {}, "update"),
    "the same, with a change": ({"lent": True}, {"size": 2}, "replace"),
    "an interrupted create": (CREATING, {}, "create"),
    "an interrupted create, with a change": (CREATING, {"size": 2}, "replace"),
    "a create in doubt, with a change": (CREATING | {"doubt": True}, {"size": 2}, "replace?"),
    "a failed create": (CREATING | {"failed": True}, {}, "replace"),
    "an update that is undone": (UPDATING, {}, "update"),
    "a failed update": (UPDATING | {"failed": True}, {"size": 2}, "update"),
    "a delete that has begun": ({"pending": "DELETE"}, {}, "replace"),
    "flags left on an idle row": ({"failed": True, "called": True}, {}, "keep"),
    "a property that the plugin has gained": ({"properties": {"size": 1}}, {}, "keep"),
    "it becomes external": ({}, {"external_id": "id"}, "update"),
    "it is external": ({"external": True}, {"external_id": "id", "zone": "b"}, "keep"),
}


@pytest.mark.parametrize(("fields", "changes", "expected"), TABLE.values(), ids=TABLE)
def test_decide(fields, changes, expected):
    decision = decide(None if fields is None else row(**fields), desired(**changes))
    assert decision.op + "?" * (not decision.certain) == expected


@pytest.mark.parametrize("changes", [{"kind": "hdd"}, {"external_id": "another"}])
def test_a_forbidden_change(changes):
    with pytest.raises(Invalid):
        decide(row(), desired(**changes))


@pytest.mark.parametrize(("fields", "restores"), [({}, True), ({"released": True}, False)])
def test_a_retired_row_that_fits_better_is_restored(fields, restores):
    current, retired = row(properties=VALUES | {"zone": "b"}), row(retired=True, **fields)
    assert choose(current, [retired], lambda row: decide(row, desired())).restores == restores


@pytest.mark.parametrize(
    ("fields", "other", "action", "fate"),
    [
        ({}, None, "UPDATE", Fate.DELETE),
        ({"deletion_policy": "Snapshot"}, None, "UPDATE", Fate.SNAPSHOT),
        ({"deletion_policy": "Retain"}, None, "UPDATE", Fate.RETAIN),
        ({"deletion_policy": "Retain", "nested": True}, None, "UPDATE", Fate.DETACH),
        ({"external": True}, None, "UPDATE", Fate.RETAIN),
        ({"token": "imported"}, None, "ROLLBACK", Fate.RETAIN),
        ({"token": "imported"}, None, "UPDATE", Fate.DELETE),
        ({"physical_id": ""}, None, "UPDATE", Fate.DROP),
        ({}, {}, "UPDATE", Fate.DROP),
        ({}, {"scope": "elsewhere"}, "UPDATE", Fate.DELETE),
        ({}, {"vanished": True}, "UPDATE", Fate.DELETE),
        ({}, {"external": True, "retired": True}, "UPDATE", Fate.DELETE),
    ],
)
def test_decide_removal(fields, other, action, fate):
    rows = [row(**fields), *([] if other is None else [row(id="other", name="e", **other)])]
    state = StackState(Stack(id="s", namespace="", name="s", imported=["imported"]), rows)
    assert decide_removal(state, rows[0], CATALOG, action).fate is fate
