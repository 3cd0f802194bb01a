"""Mistral's kinds."""

import yaml

from stoker_openstack.apis.mistral import CRON_TRIGGERS, EXECUTIONS, WORKFLOWS, Mistral
from tests.openstack.fake.mistral import FakeMistral
from tests.openstack.fuzz.design import properties_of
from tests.openstack.fuzz.kinds.base import (
    DESCRIPTION,
    Family,
    Kind,
    Listing,
    Prop,
    draw_name,
    required,
    some,
    some_keys,
)

INPUT = some_keys(["colour", "size"], ["red", 3])


def takes(design, workflow, given):
    """Whether a workflow has these inputs. Each of its own has a default."""
    return given.keys() <= properties_of(design, workflow).get("input", {}).keys()


def _target(draw):
    given = {"input": INPUT(draw)} if draw.random.random() < 0.3 else {}
    return {"name": draw.reference("workflow")} | given


def _trigger_fits(design, key, trigger):
    target = trigger["workflow"]
    is_timed = "pattern" in trigger or ("first_time" in trigger and "count" not in trigger)
    return is_timed and takes(design, target["name"], target.get("input", {}))


def _actions(draw):
    names = some(["CREATE", "UPDATE", "DELETE"], 3)(draw)
    return {name: {"workflow": draw.reference("workflow")} for name in names}


def _external_fits(design, key, own):
    runs = own["actions"].values()
    return all(takes(design, each["workflow"], own.get("input", {})) for each in runs)


_SPEC = ("spec",)
_TASKS = [
    [{"name": "rest", "action": "std.noop"}],
    [{"name": "a", "action": "std.noop", "on_success": ["b"]}, {"name": "b", "action": "std.noop"}],
]

KINDS = {
    "workflow": Kind(
        "OS::Mistral::Workflow",
        {
            "name": Prop(draw_name, 0.6),
            "type": required(["direct"]),
            "tasks": required(_TASKS, sets=_SPEC),
            "input": Prop(INPUT, 0.6, sets=_SPEC),
            "description": Prop(DESCRIPTION.draw, sets=_SPEC),
            "tags": Prop(some(["web", "prod"]), sets=_SPEC),
        },
        vanishing=("workflow",),
    ),
    "cron_trigger": Kind(
        "OS::Mistral::CronTrigger",
        {
            "name": Prop(draw_name, 0.6),
            "workflow": required(_target, sets=("workflow_name", "workflow_input")),
            # They are due only on a leap day, so that none runs during a trial.
            "pattern": Prop(["0 3 29 2 *", "0 4 29 2 *"], 0.8, sets=("next_execution_time",)),
            "first_time": Prop(
                ["2090-01-01 00:00", "2091-01-01 00:00"],
                0.3,
                sets=("first_execution_time", "next_execution_time"),
            ),
            "count": Prop([2, 5], sets=("remaining_executions",)),
        },
        weight=1.5,
        fits=_trigger_fits,
        vanishing=("cron trigger",),
    ),
    "external": Kind(
        "OS::Mistral::ExternalResource",
        {
            "actions": required(_actions),
            "input": Prop(INPUT, 0.4, default={}),
            "replace_on_change_inputs": Prop([["colour"]], default=[]),
        },
        weight=0.6,
        fits=_external_fits,
    ),
}


async def _more_of_workflow(project, workflow):
    """The text of a definition has its name and its create token too."""
    return {"spec": yaml.safe_load(workflow["definition"])[workflow["name"]]}


def _listing(collection, **options):
    """Other projects' public objects are listed too."""
    return Listing(collection, only=lambda project, own: own["project_id"] == project.id, **options)


LISTINGS = [
    _listing(
        WORKFLOWS,
        repeats=("definition", "checksum", "interface", "input", "tags"),
        generated=("name",),
        more=_more_of_workflow,
    ),
    _listing(
        CRON_TRIGGERS, repeats=("workflow_id", "workflow_params", "trust_id"), generated=("name",)
    ),
    _listing(EXECUTIONS, is_history=True),
]
FAMILY = Family(Mistral, KINDS, LISTINGS, (FakeMistral,))
