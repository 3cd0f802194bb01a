"""Zun whose containers have ports in Neutron, as they have where it really runs them."""

from tests.openstack.fake.background import later
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.fake.service import HttpError, route
from tests.openstack.fake.zun import CONTAINERS, FakeZun


class FakeZunWithPorts(FakeZun):
    def check_write(self, kind, call, wanted, before):
        nets, wanted["nets"] = wanted["nets"], None
        super().check_write(kind, call, wanted, before)
        for request in nets or ():
            self._plug(wanted, request)

    def _plug(self, container, request):
        neutron = self.cloud[FakeNeutron]
        if not (id := request.get("port")):
            address = request.get("fixed_ip") or request.get("v4-fixed-ip")
            place = {"fixed_ips": [{"ip_address": address}]} if address else {}
            project = container["project_id"]
            id = neutron.add("ports", project, network_id=request["network"], **place)["id"]
        if neutron.get("ports", id)["device_id"]:
            raise HttpError(400, f"Port {id} is still in use.")
        neutron.change("ports", id, device_id=container["uuid"], device_owner="compute:zun")
        port = neutron.get("ports", id)
        container["addresses"][port["network_id"]] = [
            {"addr": each["ip_address"], "port": id, "preserve_on_delete": "port" in request}
            for each in port["fixed_ips"]
        ]

    def _unplug(self, container, network):
        neutron = self.cloud[FakeNeutron]
        for held in container["addresses"].pop(network, [])[:1]:
            if not neutron.where("ports", id=held["port"]):
                continue
            if held["preserve_on_delete"]:
                neutron.change("ports", held["port"], device_id="", device_owner="")
            else:
                neutron.remove("ports", held["port"])

    @route("POST", "/containers/{}/network_{attach|detach}")
    def change_network(self, call, id, verb):
        container = self.lookup(CONTAINERS.path, id)
        if verb == "attach":
            self._plug(container, call.query)
        elif call.query["network"] in container["addresses"]:
            later(1, self._unplug, container, call.query["network"])
        else:
            raise HttpError(400, "The container is not on that network.")

    @route("DELETE", "/containers/{}")
    def delete_container(self, call, id):
        super().delete_container(call, id)
        container = self.lookup(CONTAINERS.path, id)
        for network in container["addresses"]:
            later(0.5, self._unplug, container, network)
