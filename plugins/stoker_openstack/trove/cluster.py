"""Database clusters."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from stoker.plugin import (
    Action,
    Attribute,
    Busy,
    Context,
    Json,
    Proposal,
    Range,
    Session,
    Struct,
    prop,
)
from stoker_openstack.api_values import Zone
from stoker_openstack.apis.trove import CLUSTERS, FlavorId, check_datastore
from stoker_openstack.marks import ByFields
from stoker_openstack.rest import RestResource
from stoker_openstack.trove import nics
from stoker_openstack.trove.instance import Instance, Name


class Member(Struct):
    """One instance of a cluster."""

    flavor: FlavorId = prop("Its flavor.")
    volume_size: Annotated[int, Range(1, 150)] = prop("The GiB of its volume.")
    networks: nics.Nics = prop("A list of its one network.", default=[])
    availability_zone: Zone | None = prop("The zone to make it in.", default=None)

    async def request(self, session: Session) -> dict[str, Json]:
        fields = {
            "flavorRef": self.flavor,
            "volume": {"size": self.volume_size},
            "nics": [await each.request(session) for each in self.networks],
            "availability_zone": self.availability_zone,
        }
        return {key: each for key, each in fields.items() if each}


class Cluster(RestResource):
    """Database servers that work as one. Any change replaces it, and its data with it."""

    name: Name | None = prop("Its name; by default a unique one.", default=None)
    datastore_type: Name = prop("Its software, such as mariadb.")
    datastore_version: Name = prop("That software's version.")
    instances: list[Member] = prop("Its instances.")

    attributes = {
        "instances": Attribute("The IDs of its instances."),
        "ip": Attribute("The addresses at which it answers."),
    }

    collection = CLUSTERS
    mark = ByFields(("name", "datastore"))
    api_names = dict.fromkeys(("datastore_type", "datastore_version", "instances"))
    chosen = frozenset({"name"})
    whole_replies = False

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        for each in self.instances:
            yield from nics.needed(each.networks)

    def holds(self) -> Iterator[str]:
        for each in self.instances:
            yield from nics.held(each.networks)

    def fields(self) -> dict[str, Json]:
        datastore = {"type": self.datastore_type, "version": self.datastore_version}
        return super().fields() | {"datastore": datastore}

    def is_ready(self, ctx: Context, live: Json) -> bool:
        if ctx.action is Action.DELETE:
            return False  # a failed instance stays so until it is gone
        members = live["instances"]
        are_ready = [
            Instance.states.is_ready(each, f"its instance {each['id']}") for each in members
        ]
        return all(are_ready) and live["task"]["name"] == "NONE"

    async def review_create(self, ctx: Session, proposal: Proposal) -> None:
        await check_datastore(ctx, self.datastore_type, self.datastore_version)

    async def handle_create(self, ctx: Context) -> str:
        members = [await each.request(ctx) for each in self.instances]
        return await self.send_create(ctx, self.body(ctx) | {"instances": members})

    async def handle_delete(self, ctx: Context) -> None:
        task = (await self.read(ctx))["task"]["name"]
        if task not in ("NONE", "DELETING"):
            raise Busy(f"the cluster is busy with the task {task}")
        if task == "NONE":
            await super().handle_delete(ctx)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        datastore = {f"datastore_{key}": live["datastore"][key] for key in ("type", "version")}
        return await super().properties_of(ctx, live) | datastore

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return {"instances": [each["id"] for each in live["instances"]], "ip": live.get("ip", [])}
