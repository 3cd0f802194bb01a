"""The hosts that can be reserved."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final, Self

from stoker.plugin import Attribute, Context, Json, Peer, Proposal, Session, Verdict, prop
from stoker_openstack import entries, steps
from stoker_openstack.apis.blazar import HOSTS, Blazar
from stoker_openstack.marks import InField
from stoker_openstack.rest import RestResource
from stoker_openstack.verdicts import conflict, dependant

ANY_HOST: Final = "blazar:hosts"
"""Each host provides this, and each lease needs it."""

_BUILT_IN: Final = ("id", "name", "availability_zone", "deleted", "deleted_at", "hypervisor_id")
"""The fields that are neither attributes nor extra capabilities."""


class Host(RestResource):
    """Makes a compute host available for leases. It must have no servers, and takes an admin."""

    name: str = prop("The host's name in Nova.")
    extra_capability: dict[str, Json] = prop(
        "Keys and values by which a lease can ask for it.",
        default={},
        update_allowed=True,
        as_text=True,
    )

    attributes = {
        "hypervisor_hostname": Attribute("Its hypervisor's name."),
        "hypervisor_type": Attribute("Its hypervisor's kind."),
        "hypervisor_version": Attribute("Its hypervisor's version."),
        "vcpus": Attribute("How many processors it has."),
        "cpu_info": Attribute("What they are."),
        "memory_mb": Attribute("Its memory in MiB."),
        "local_gb": Attribute("Its disk in GiB."),
        "service_name": Attribute("The name of its compute service."),
        "reservable": Attribute("Whether it can be reserved now.", live=True),
        "status": Attribute("Its state.", live=True),
        "trust_id": Attribute("The trust with which Blazar manages it."),
        "extra_capability": Attribute("Its extra keys and values."),
        "created_at": Attribute("When it was added."),
        "updated_at": Attribute("When it last changed.", live=True),
    }

    collection = HOSTS
    mark = InField()
    deletes_at_once = True

    def provides(self) -> Iterable[str]:
        return [ANY_HOST]

    def holds(self) -> Iterable[str]:
        return [f"blazar:host:{self.name}"]

    def fields(self) -> dict[str, Json]:
        return steps.as_metadata(self.extra_capability) | {"name": self.name}

    def _is_named(self, live: Json) -> bool:
        return self.name in (live["hypervisor_hostname"], live["service_name"])

    def _capabilities(self, live: Json) -> dict[str, Json]:
        return {key: live[key] for key in live if key not in (*self.attributes, *_BUILT_IN)}

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        await entries.record(ctx, "capabilities", old.extra_capability, self.extra_capability)
        held = self._capabilities(await self.read(ctx))
        wanted = self._capabilities(self.fields())
        dropped = dict.fromkeys(entries.dropped(ctx, "capabilities", held, wanted))
        return dropped | {key: each for key, each in wanted.items() if held.get(key) != each}

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        ignored = {
            key: each
            for key, each in self.extra_capability.items()
            if key in (*self.attributes, *_BUILT_IN)
        }
        held = steps.metadata_seen(self.extra_capability, self._capabilities(live))
        name = self.name if self._is_named(live) else live["hypervisor_hostname"]
        return {"name": name, "extra_capability": ignored | held}

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return await super().attributes_of(ctx, live) | {
            "extra_capability": self._capabilities(live)
        }

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        return name == "name" and self._is_named(live)

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        ids = [each["id"] for each in await HOSTS.list(ctx) if self._is_named(each)]
        problem = f'Blazar has the host "{self.name}" already; import it'
        return Verdict(conflicts=[conflict(proposal, str(id), problem=problem) for id in ids])

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        reply = await ctx.client(Blazar).get(HOSTS.url(current.id, "allocation"))
        leases = {each["lease_id"] for each in reply["allocation"]["reservations"]}
        return Verdict(
            dependants=[dependant(proposal, id, called=f"the lease {id}") for id in sorted(leases)]
        )
