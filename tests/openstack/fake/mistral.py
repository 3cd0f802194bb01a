"""Mistral. An execution puts out its input, or fails if its workflow has the action `std.fail`."""

import json
import uuid

import yaml

from tests.openstack.fake.background import later
from tests.openstack.fake.service import FakeService, HttpError, route


class FakeMistral(FakeService):
    type = "workflowv2"
    prefix = "/v2"
    versioned_in_catalog = True

    def __init__(self, cloud):
        super().__init__(cloud)
        self.stored = {"workflows": {}, "cron_triggers": {}, "executions": {}}

    def leftovers(self):
        return [f"{kind}/{id}" for kind, ids in self.stored.items() for id in ids]

    def error_body(self, error):
        return {"faultstring": error.message}

    @route("GET", "/{workflows|cron_triggers|executions}")
    def list_all(self, call, kind):
        listed = [*self.stored[kind].values()]
        for key, value in call.query.items():
            wanted = value[3:].split(",") if value.startswith("in:") else [value]
            listed = [each for each in listed if key not in each or each[key] in wanted]
        return self.page(call, kind, listed)

    @route("GET", "/{workflows|cron_triggers|executions}/{}")
    def show(self, call, kind, key):
        for each in self.stored[kind].values():
            if key in (each["id"], each.get("name")):
                return each
        raise HttpError(404, f"Object not found [identifier={key}]")

    @route("DELETE", "/{workflows|cron_triggers|executions}/{}")
    def delete(self, call, kind, key):
        found = self.show(call, kind, key)
        if any(
            each["workflow_id"] == found["id"] for each in self.stored["cron_triggers"].values()
        ):
            raise HttpError(400, "Can't delete workflow that has cron triggers associated.")
        if found.get("state") == "RUNNING" and not call.query.get("force"):
            raise HttpError(403, "Only completed executions can be deleted.")
        del self.stored[kind][found["id"]]

    def _add(self, call, kind, fields):
        if "name" in fields and any(
            e["name"] == fields["name"] for e in self.stored[kind].values()
        ):
            raise HttpError(409, "Duplicate entry")
        made = {"id": str(uuid.uuid4()), "project_id": call.project, "scope": "private", **fields}
        return self.stored[kind].setdefault(made["id"], made)

    @route("POST", "/workflows/validate")
    def validate(self, call):
        tasks = _spec(call.body)[1]["tasks"]
        unknown = {name for each in tasks.values() for name in each.get("on-success", ())} - {
            *tasks
        }
        return {"valid": not unknown, "error": f"Task '{min(unknown, default='')}' not found."}

    @route("POST", "/workflows")
    def create_workflow(self, call):
        fields = {"name": _spec(call.body)[0], "definition": call.body.decode()}
        return 201, {"workflows": [self._add(call, "workflows", fields)]}

    @route("PUT", "/workflows/{}")
    def update_workflow(self, call, key):
        found = self.show(call, "workflows", key)
        found["definition"] = call.body.decode()
        return found

    def _target(self, call, key, given):
        workflow = self.show(call, "workflows", key)
        inputs = _spec(workflow["definition"])[1].get("input", ())
        required = {each for each in inputs if isinstance(each, str)}
        known = required.union(*(each for each in inputs if isinstance(each, dict)))
        if not required <= json.loads(given).keys() <= known:
            raise HttpError(400, "Invalid input")
        return {"workflow_id": workflow["id"], "workflow_name": workflow["name"]}

    @route("POST", "/cron_triggers")
    def create_trigger(self, call):
        target = self._target(call, call.body["workflow_name"], call.body["workflow_input"])
        due = f"{call.body.get('first_execution_time', '2999-01-01 03:00')}:00"
        fields = {"pattern": None, "remaining_executions": None, "next_execution_time": due}
        return 201, self._add(call, "cron_triggers", fields | call.body | target)

    @route("POST", "/executions")
    def execute(self, call):
        if call.body.get("id") in self.stored["executions"]:
            return 201, self.stored["executions"][call.body["id"]]
        target = self._target(call, call.body["workflow_id"], call.body["input"])
        made = self._add(call, "executions", {**call.body, **target, "state": "RUNNING"})
        fails = "std.fail" in self.stored["workflows"][made["workflow_id"]]["definition"]
        later(1, made.update, {"state": "ERROR" if fails else "SUCCESS", "output": made["input"]})
        return 201, made


def _spec(definition):
    [(name, spec)] = (
        each for each in yaml.load(definition, yaml.CSafeLoader).items() if each[0] != "version"
    )
    return name, spec
