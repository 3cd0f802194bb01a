"""A project's limits, as Cinder, Nova and Octavia keep them."""

from tests.openstack.fake.service import route

PATH = "/(?:os-quota-sets|lbaas/quotas)/{}"


class Limits:
    """A part of a service, which gives its `default_limits`."""

    limits_key = "quota_set"

    def __init__(self, cloud):
        super().__init__(cloud)
        self.set_limits = {}
        """By project."""

    def leftovers(self):
        return super().leftovers() + [f"{self.type} quota {each}" for each in self.set_limits]

    @route("GET", PATH)
    def show_limits(self, call, project):
        limits = self.default_limits | self.set_limits.get(project, {})
        if call.query.get("usage"):
            used = {"volumes": sum(each["project"] == project for each in self.volumes.values())}
            limits = {name: {"in_use": used.get(name, 0), "reserved": 0} for name in limits}
        return {self.limits_key: limits}

    @route("GET", f"{PATH}/defaults?")
    def show_defaults(self, call, project):
        return {self.limits_key: self.default_limits}

    @route("PUT", PATH)
    def change_limits(self, call, project):
        given = {name: each for name, each in call.body[self.limits_key].items() if name != "force"}
        self.set_limits[project] = self.set_limits.get(project, {}) | given
        return self.show_limits(call, project)

    @route("DELETE", PATH)
    def reset_limits(self, call, project):
        self.set_limits.pop(project, None)
