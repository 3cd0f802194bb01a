"""A plugin in Heat's style that uses one of Heat's clients."""

from heat.engine import properties, resource


class LabelledNetwork(resource.Resource):
    """A network that has only a name."""

    default_client_name = "neutron"
    properties_schema = {"label": properties.Schema(properties.Schema.STRING, update_allowed=True)}

    def handle_create(self):
        made = self.client().create_network({"network": {"name": self.properties["label"]}})
        self.resource_id_set(made["network"]["id"])

    def handle_update(self, definition, template_diff, changes):
        self.client().update_network(self.resource_id, {"network": {"name": changes["label"]}})

    def handle_delete(self):
        with self.client_plugin().ignore_not_found:
            self.client().delete_network(self.resource_id)


def resource_mapping():
    return {"Acme::LabelledNetwork": LabelledNetwork}
