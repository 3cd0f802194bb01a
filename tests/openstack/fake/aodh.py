"""Aodh's alarms, with the defaults and rewrites of its API."""

import json
import uuid

import httpx

from tests.openstack.fake.service import FakeService, HttpError, route

_NEEDED, _NOW = object(), "2030-01-01T00:00:00"
_COMPARISON = {"threshold": _NEEDED, "comparison_operator": "eq"}
_GNOCCHI = _COMPARISON | {"aggregation_method": _NEEDED, "evaluation_periods": 1, "granularity": 60}
_OF_RESOURCES = _GNOCCHI | {"metric": _NEEDED, "resource_type": _NEEDED}
_RULES = {
    # Only old releases have this one.
    "threshold": _COMPARISON
    | {"meter_name": _NEEDED, "period": 60, "statistic": "avg", "evaluation_periods": 1}
    | {"query": []},
    "gnocchi_resources_threshold": _OF_RESOURCES | {"resource_id": _NEEDED},
    "gnocchi_aggregation_by_resources_threshold": _OF_RESOURCES | {"query": _NEEDED},
    "gnocchi_aggregation_by_metrics_threshold": _GNOCCHI | {"metrics": _NEEDED},
    "prometheus": _COMPARISON | {"query": _NEEDED},
    "loadbalancer_member_health": dict.fromkeys(
        ("pool_id", "stack_id", "autoscaling_group_id"), _NEEDED
    ),
    "event": {"event_type": "*", "query": []},
}
_ACTIONS = ("alarm_actions", "ok_actions", "insufficient_data_actions")
_ALARM = {
    "name": _NEEDED,
    "type": _NEEDED,
    "description": "",
    "enabled": True,
    "repeat_actions": False,
    "severity": "low",
    "state": "insufficient data",
    "time_constraints": [],
    "evaluate_timestamp": "",
    **{name: [] for name in _ACTIONS},
}
_CONDITION = {"field": _NEEDED, "value": _NEEDED, "op": "eq", "type": ""}
_SPAN = dict.fromkeys(("name", "start", "duration"), _NEEDED) | {"timezone": "", "description": "a"}


class FakeAodh(FakeService):
    type = "alarming"
    prefix = "/v2"

    def __init__(self, cloud):
        super().__init__(cloud)
        self.alarms = {}

    def leftovers(self):
        return [f"alarm {each['name']}" for each in self.alarms.values()]

    def error_body(self, error):
        return {"error_message": {"faultcode": "Client", "faultstring": error.message}}

    def version_document(self, path):
        return {"versions": {"values": super().version_document("")["versions"]}}

    @route("GET", "/alarms")
    def list(self, call):
        wanted = zip(call.query.get_list("q.field"), call.query.get_list("q.value"), strict=True)
        filters = {"project_id": call.project, **dict(wanted)}
        found = [each for each in self.alarms.values() if filters.items() <= each.items()]
        return httpx.Response(200, json=found)

    @route("POST", "/alarms")
    def create(self, call):
        return 201, self._store(call, str(uuid.uuid4()))

    @route("GET", "/alarms/{}")
    def show(self, call, id):
        if id not in self.alarms or not (
            call.is_admin or self.alarms[id]["project_id"] == call.project
        ):
            raise HttpError(404, f"Alarm {id} not found")
        return self.alarms[id]

    @route("PUT", "/alarms/{}")
    def replace(self, call, id):
        self.show(call, id)
        return self._store(call, id)

    @route("DELETE", "/alarms/{}")
    def delete(self, call, id):
        self.show(call, id)
        del self.alarms[id]

    def _store(self, call, id):
        kind = call.body.get("type")
        key = f"{kind}_rule"
        alarm = _filled(_ALARM | {key: _NEEDED}, call.body)
        alarm[key] = _composite(alarm[key]) if kind == "composite" else _rule(kind, alarm[key])
        if not call.is_admin:
            _confine(kind, alarm[key], call.project)
        alarm["description"] = alarm["description"] or f"{kind} alarm rule"
        alarm["time_constraints"] = [_filled(_SPAN, each) for each in alarm["time_constraints"]]
        for name in _ACTIONS:
            alarm[name] = sorted({url.replace("://?", ":?") for url in alarm[name]}, reverse=True)
            for url in alarm[name]:
                if url.partition(":")[0].removeprefix("trust+") not in (
                    "http",
                    "https",
                    "zaqar",
                    "heat",
                ):
                    raise HttpError(400, f"Unsupported action {url}")
        # An update that gives none leaves it null, and then the alarm is never evaluated.
        alarm["evaluate_timestamp"] = alarm["evaluate_timestamp"] or (
            None if id in self.alarms else _NOW
        )
        self.alarms[id] = alarm | {"timestamp": _NOW, "alarm_id": id, "project_id": call.project}
        return self.alarms[id]


def _filled(defaults, given):
    for name in given.keys() - defaults.keys():
        raise HttpError(400, f"Unknown attribute: {name}")
    for name, value in (defaults | given).items():
        if value is _NEEDED or value is None:
            raise HttpError(400, f"Invalid input for field/attribute {name}.")
    return defaults | given


def _rule(kind, given):
    if kind not in _RULES:
        raise HttpError(400, "Invalid input for field/attribute type.")
    rule = _filled(_RULES[kind], given)
    if "threshold" in rule:
        rule["threshold"] = float(rule["threshold"])
    if isinstance(rule.get("query"), list):
        rule["query"] = [_filled(_CONDITION, each) for each in rule["query"]]
    return rule


def _composite(rule):
    if "type" in rule:
        kind = rule.pop("type")
        return _rule(kind, rule) | {"type": kind}
    if [*rule] not in (["and"], ["or"]):
        raise HttpError(400, "A rule needs a type, or else one of the keys and and or.")
    return {operator: [*map(_composite, rules)] for operator, rules in rule.items()}


def _confine(kind, rule, project):
    if kind == "threshold":
        rule["query"].append(_filled(_CONDITION, {"field": "project_id", "value": project}))
    elif kind == "gnocchi_aggregation_by_resources_threshold":
        guard = {"=": {"created_by_project_id": project}}
        rule["query"] = json.dumps({"and": [guard, json.loads(rule["query"])]})
