"""A plugin in Heat's style, which knows nothing of stoker. Its objects are files in a folder."""

import json
from pathlib import Path

from heat.common import exception
from heat.engine import attributes, constraints, properties, resource
from heat.engine.resources import signal_responder


class Shelf(resource.Resource):
    """A folder."""

    properties_schema = {"path": properties.Schema(properties.Schema.STRING, required=True)}

    def handle_create(self):
        Path(self.properties["path"]).mkdir()
        self.resource_id_set(self.properties["path"])

    def handle_delete(self):
        Path(self.resource_id).rmdir()


class Note(resource.Resource):
    """A file on a shelf, which takes two polls to write."""

    properties_schema = {
        "shelf": properties.Schema(properties.Schema.STRING, required=True),
        "text": properties.Schema(
            properties.Schema.STRING,
            default="hello",
            update_allowed=True,
            constraints=[constraints.Length(max=20)],
        ),
        "password": properties.Schema(properties.Schema.STRING, update_allowed=True),
    }
    attributes_schema = {"length": attributes.Schema("The text's length.")}

    def add_dependencies(self, deps):
        super().add_dependencies(deps)
        for other in self.stack.values():
            if other.has_interface("Acme::Shelf"):
                deps += (self, other)

    def validate(self):
        super().validate()
        if self.properties["text"] == "forbidden":
            raise exception.StackValidationFailed(message="that text is not allowed")

    def physical_resource_name(self):
        return f"{super().physical_resource_name()}.json"

    def handle_create(self):
        path = Path(self.properties["shelf"], self.physical_resource_name())
        path.write_text(json.dumps({"text": self.properties["text"]}))
        self.resource_id_set(str(path))
        if self.properties["text"] == "fail":
            raise RuntimeError("it broke half way")
        return iter([False, True])

    def check_create_complete(self, polls):
        return next(polls)

    def handle_update(self, definition, template_diff, changes):
        if changes.get("text") == "anew":
            raise resource.UpdateReplace(self.name)
        if "text" in changes:
            Path(self.resource_id).write_text(json.dumps({"text": changes["text"]}))

    def needs_replace_with_prop_diff(self, changed, after, before):
        return after["text"] == "foreseen"

    def handle_delete(self):
        Path(self.resource_id).unlink(missing_ok=True)

    def get_live_resource_data(self):
        if not Path(self.resource_id).exists():
            raise exception.EntityNotFound(entity="Note", name=self.name)
        return json.loads(Path(self.resource_id).read_text())

    def _resolve_attribute(self, name):
        return len(self.get_live_resource_data()["text"])


class Counter(signal_responder.SignalResponder):
    """Adds up the numbers that it is signalled."""

    properties_schema = {}
    attributes_schema = {
        "url": attributes.Schema("Where to signal it."),
        "total": attributes.Schema("The sum.", cache_mode=attributes.Schema.CACHE_NONE),
    }

    def handle_create(self):
        super().handle_create()
        self.data_set("total", "0")

    def handle_signal(self, details):
        self.data_set("total", str(int(self.data()["total"]) + details["add"]))

    def _resolve_attribute(self, name):
        return self._get_ec2_signed_url() if name == "url" else int(self.data()["total"])


def resource_mapping():
    return {"Acme::Shelf": Shelf, "Acme::Note": Note, "Acme::Counter": Counter}
