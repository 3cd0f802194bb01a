"""Cluster templates."""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated, Final, Literal, Self

from stoker.plugin import (
    Ambiguous,
    Context,
    Custom,
    Invalid,
    Json,
    NotFound,
    Peer,
    Proposal,
    Range,
    Refused,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.apis.glance import IMAGES, ImageId
from stoker_openstack.apis.magnum import CLUSTERS, TEMPLATES
from stoker_openstack.apis.neutron import NETWORKS, SUBNETS, NetworkId, SubnetId
from stoker_openstack.apis.nova import FLAVORS, FlavorId, KeyPairName
from stoker_openstack.listed import Listed
from stoker_openstack.marks import AsName
from stoker_openstack.verdicts import foreign

_REFERENCES: Final = {
    "image_id": IMAGES,
    "flavor_id": FLAVORS,
    "master_flavor_id": FLAVORS,
    "external_network_id": NETWORKS,
    "fixed_network": NETWORKS,
    "fixed_subnet": SUBNETS,
}
"""Magnum keeps each of these as it was given, so a template that Heat made may have a name."""

_LEAST_DEVICEMAPPER_SIZE: Final = 3


class ClusterTemplate(Listed):
    """The settings from which clusters are built."""

    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    coe: Literal["kubernetes", "swarm", "mesos"] = prop("The software that runs containers.")
    image: ImageId = prop("The nodes' image.")
    flavor: FlavorId | None = prop("The workers' flavor.", default=None)
    master_flavor: FlavorId | None = prop("The masters' flavor.", default=None)
    keypair: KeyPairName | None = prop("The key pair for logging in to nodes.", default=None)
    server_type: Literal["vm", "bm"] = prop("Virtual machines, or bare metal.", default="vm")
    external_network: NetworkId = prop("The network that leads out.")
    fixed_network: NetworkId | None = prop(
        "The nodes' network; by default a new one.", default=None
    )
    fixed_subnet: SubnetId | None = prop("The nodes' subnet.", default=None)
    dns_nameserver: Annotated[str, Custom("ip_addr")] | None = prop(
        "Their DNS server.", default=None
    )
    network_driver: str | None = prop("The containers' networking, such as calico.", default=None)
    volume_driver: Literal["cinder", "rexray"] | None = prop(
        "The containers' volumes.", default=None
    )
    docker_volume_size: Annotated[int, Range(min=1)] | None = prop(
        "The GiB of each node's volume for containers.", default=None
    )
    docker_storage_driver: Literal["devicemapper", "overlay"] = prop(
        "How nodes store containers.", default="devicemapper"
    )
    http_proxy: str | None = prop("The nodes' proxy for HTTP.", default=None)
    https_proxy: str | None = prop("The nodes' proxy for HTTPS.", default=None)
    no_proxy: str | None = prop("The hosts that need no proxy, joined by commas.", default=None)
    labels: dict[str, Json] | None = prop(
        "Settings for Magnum's driver.", default=None, as_text=True
    )
    tls_disabled: bool = prop("Whether a cluster's API goes without TLS.", default=False)
    registry_enabled: bool = prop("Whether a cluster has an image registry.", default=False)
    master_lb_enabled: bool = prop("Whether the masters have a load balancer.", default=True)
    floating_ip_enabled: bool = prop("Whether nodes get floating IPs.", default=True)
    public: bool = prop("Whether every project may use it.", default=False, update_allowed=True)

    collection = TEMPLATES
    mark = AsName()
    api_names = {
        name: f"{name}_id"
        for name in ("image", "flavor", "master_flavor", "keypair", "external_network")
    }
    deletes_at_once = True

    def validate(self) -> None:
        fitting = "cinder" if self.coe == "kubernetes" else "rexray"
        if self.volume_driver not in (None, fitting):
            raise Invalid(f'{self.coe} takes only "{fitting}"', "volume_driver")

    async def _with_ids(self, ctx: Session, live: Json) -> Json:
        """Return the object with an ID for each name. What is gone is taken to agree."""
        sent, ids = self.fields(), {}
        for key, kind in _REFERENCES.items():
            if key in sent and live.get(key) not in (None, sent[key]):
                ids[key] = sent[key]
                with suppress(NotFound, Ambiguous):
                    ids[key] = await kind.find(ctx, live[key])
        return live | ids

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return await super().properties_of(ctx, await self._with_ids(ctx, live))

    async def review_create(self, ctx: Session, proposal: Proposal) -> None:
        is_mapped = self.docker_storage_driver == "devicemapper"
        if is_mapped and (self.docker_volume_size or 0) < _LEAST_DEVICEMAPPER_SIZE:
            raise Refused(
                f"the storage driver devicemapper needs a docker_volume_size of "
                f"{_LEAST_DEVICEMAPPER_SIZE} or more; set that, or docker_storage_driver: overlay"
            )

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> None:
        is_withdrawn = "public" in proposal.changed and live["public"] and not self.public
        if is_withdrawn and (clusters := await _clusters_of(ctx, live["uuid"])):
            raise Refused(f"Magnum keeps it public while the cluster {clusters[0]} uses it")

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return Verdict(dependants=foreign(proposal, "cluster", await _clusters_of(ctx, current.id)))

    async def handle_update(self, ctx: Context, old: Self) -> None:
        # A template that is in use takes only one change at a time.
        for key, value in (await self.changes(ctx, old)).items():
            await self.send_changes(ctx, {key: value})


async def _clusters_of(session: Session, template: str) -> list[str]:
    listed = await CLUSTERS.list(session)
    return [each["uuid"] for each in listed if each["cluster_template_id"] == template]
