"""Trunks."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Literal, Self

from stoker.plugin import (
    Attribute,
    Context,
    Invalid,
    Json,
    NotYetKnown,
    Peer,
    Proposal,
    Range,
    Refused,
    Session,
    Struct,
    Verdict,
    dump,
    is_known,
    prop,
)
from stoker_openstack import entries
from stoker_openstack.apis.neutron import NETWORKS, PORTS, TRUNKS, Neutron, PortId
from stoker_openstack.client import Rejected
from stoker_openstack.neutron import keys, users
from stoker_openstack.neutron.base import Described, Exclusive, retry_early_errors
from stoker_openstack.verdicts import Claims, known_items


class SubPort(Struct):
    """A port whose traffic the trunk carries under a tag."""

    port: PortId = prop("The port.")
    segmentation_type: Literal["vlan"] = prop("The kind of tag.")
    segmentation_id: Annotated[int, Range(1, 4094)] = prop("The tag.")


class Trunk(Described, Exclusive):
    """Carries the traffic of several ports through one, so that a server needs one interface."""

    port: PortId = prop("The parent port, which a server uses.")
    sub_ports: list[SubPort] | None = prop("The other ports.", default=None, update_allowed=True)
    admin_state_up: bool | None = prop(
        "False locks it against changes from outside the stack.", default=None, update_allowed=True
    )

    attributes = {"port_id": Attribute("The parent's ID. A server that takes it waits for this.")}

    collection = TRUNKS
    clash = "has one of these ports"
    api_names = {"port": "port_id"}
    cleared = {"description": "", "admin_state_up": True}

    def validate(self) -> None:
        values = dump(self)
        for key, what, taken in ("segmentation_id", "tag", []), ("port", "port", [values["port"]]):
            for index, each in enumerate(known_items(values["sub_ports"])):
                if is_known(each[key]) and each[key] in taken:
                    raise Invalid(f"the trunk has this {what} already", "sub_ports", index, key)
                taken.append(each[key])

    def predict(self) -> Mapping[str, Json]:
        return {"port_id": self.port}

    def _sub_ports(self) -> list[Json]:
        """The entries whose port is known."""
        return [each for each in known_items(dump(self)["sub_ports"]) if is_known(each["port"])]

    def holds(self) -> Iterator[str]:
        with suppress(NotYetKnown):
            yield keys.trunked(self.port)
        for each in self._sub_ports():
            yield from _claims(each["port"])

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        """It can give up subports, but not its parent."""
        wanted, parent = Claims.of(other).known, dump(self)["port"]
        if is_known(parent) and (other.id == parent or keys.trunked(parent) in wanted):
            return None
        lost = [
            each
            for each in self._sub_ports()
            if each["port"] == other.id or wanted.intersection(_claims(each["port"]))
        ]
        if not lost:
            return {}
        return {"sub_ports": [each for each in dump(self)["sub_ports"] if each not in lost]}

    async def rivals(self, ctx: Session, proposal: Proposal) -> list[Json]:
        ports = [proposal.values["port"], *(each["port"] for each in self._sub_ports())]
        trunks = await TRUNKS.list(ctx)
        return [each for each in trunks if any(id in ports for id in users.ports_of_trunk(each))]

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        await self._check_new_sub_ports(ctx, proposal, [])
        return await super().review_create(ctx, proposal)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        """Old subports leave before new ones come, so a refusal by Neutron would be halfway."""
        assert proposal.current
        present = [each["port_id"] for each in live["sub_ports"]]
        await self._check_new_sub_ports(ctx, proposal, present)
        own = {each["port"] for it in (self, self.stored(proposal)) for each in it._sub_ports()}
        own.update(entries.recorded(proposal.current, "sub_ports"))
        tags = [each["segmentation_id"] for each in known_items(proposal.values["sub_ports"])]
        for each in live["sub_ports"]:
            if each["port_id"] not in own and (tag := each["segmentation_id"]) in tags:
                raise Refused(
                    f"the subport {each['port_id']}, which another tool added, has the tag {tag}; "
                    "remove it, or choose another tag"
                )
        return await super().review_update(ctx, proposal, live)

    async def _check_new_sub_ports(
        self, ctx: Session, proposal: Proposal, present: Collection[str]
    ) -> None:
        for id in (each["port"] for each in self._sub_ports() if each["port"] not in present):
            with suppress(NotYetKnown):
                proposal.peer(id)  # which raises that if the port changes first
                port = await PORTS.show(ctx, id)
                is_free = not port["device_id"] or port["device_owner"].startswith("trunk:")
                if not (is_free or proposal.managed(port["device_id"])):
                    raise Refused(f"the port {id} is in use by {port['device_id']}; detach it")
                parent = await PORTS.known(ctx, self.port)
                mtu, most = [await _mtu(ctx, proposal, each) for each in (port, parent)]
                if most and mtu > most:
                    raise Refused(f"the port {id} has an MTU of {mtu}, and its parent only {most}")

    async def handle_create(self, ctx: Context) -> str:
        with retry_early_errors(ctx, "InUse"):
            return await super().handle_create(ctx)

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        changes = await super().changes(ctx, old)
        if changes.pop("sub_ports", ...) is not ...:
            await self._change_sub_ports(ctx, old)
            changes["admin_state_up"] = self.admin_state_up is not False
        return changes

    async def _change_sub_ports(self, ctx: Context, old: Self) -> None:
        written = (each["port"] for trunk in (old, self) for each in trunk._sub_ports())
        await entries.record(ctx, "sub_ports", written)
        live, wanted = await TRUNKS.show(ctx, ctx.id), self.fields().get("sub_ports", [])
        present, own = live["sub_ports"], entries.recorded(ctx, "sub_ports")
        unwanted = [each for each in present if each["port_id"] in own and each not in wanted]
        missing = [each for each in wanted if each not in present]
        if not live["admin_state_up"]:
            await TRUNKS.update(ctx, ctx.id, {"admin_state_up": True})
        # A port that changes its tag must leave first, and an agent may be slow to free it.
        for verb, sub_ports in ("remove", unwanted), ("add", missing):
            if sub_ports:
                with retry_early_errors(ctx, "InUse"):
                    url = TRUNKS.url(ctx.id, f"{verb}_subports")
                    await ctx.client(Neutron).put(url, {"sub_ports": sub_ports})

    async def handle_delete(self, ctx: Context) -> None:
        try:
            await super().handle_delete(ctx)
        except Rejected as error:
            if error.fault.kind != "TrunkDisabled" or self.admin_state_up is not False:
                raise
            await TRUNKS.update(ctx, ctx.id, {"admin_state_up": True})  # the lock is the stack's
            await super().handle_delete(ctx)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = await super().properties_of(ctx, live)
        if seen.get("sub_ports"):  # an empty list in the template does not say how to spell these
            seen["sub_ports"] = [
                {"port" if key == "port_id" else key: value for key, value in each.items()}
                for each in seen["sub_ports"]
            ]
        return seen


async def _mtu(session: Session, proposal: Proposal, port: Json) -> int:
    """Return 0 if the network is hidden. Raises `NotYetKnown` if the plan changes it first."""
    proposal.peer(port["network_id"])
    network = await NETWORKS.visible(session, port["network_id"])
    return int((network or {}).get("mtu") or 0)


def _claims(sub_port: str) -> tuple[str, str]:
    return keys.trunked(sub_port), keys.use_of(sub_port)
