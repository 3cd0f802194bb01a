"""Creates, attaches, detaches and deletes a server's ports.

Nova creates and deletes the port of a simple NIC. This module creates any other port, and keeps its
ID under `ports` in the private data. While the request for such a port is unanswered, `making_port`
holds the token by which to find it.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from typing import Final

from stoker.plugin import Busy, Context, Json, NotFound, Refused, Session
from stoker_openstack import steps
from stoker_openstack.api_values import agrees
from stoker_openstack.apis.neutron import (
    FLOATING_IPS,
    NETWORKS,
    PORTS,
    SUBNETS,
    Neutron,
)
from stoker_openstack.apis.nova import SERVERS, Nova
from stoker_openstack.client import Cloud, Rejected, segment
from stoker_openstack.collection import Collection
from stoker_openstack.detaching import request_detach
from stoker_openstack.neutron.addresses import leaving_test, readdress, subnets_for_a_port
from stoker_openstack.neutron.base import MARK, UNSET_FIELDS
from stoker_openstack.neutron.filtering import FILTER_FIELDS, filter_drift, refilter
from stoker_openstack.neutron.port import as_port_update
from stoker_openstack.nova.binding import bind
from stoker_openstack.nova.nics import Nic, match, reassign
from stoker_openstack.resource import GRACE

_INTERFACES: Final = "os-interface"
_UNBOUND: Final = {"device_id": "", "device_owner": ""}


class _ByServer(Collection):
    """Each server's ports as one object, so that servers which ask together share a request."""

    async def show(self, session: Session, id: str) -> Json:
        return {"id": id, "ports": await PORTS.list(session, device_id=id)}

    async def list(self, session: Session, **filters: Json) -> Sequence[Json]:
        ports: dict[str, list[Json]] = {id: [] for id in filters.get("device_id", ())}
        for port in await PORTS.list(session, **filters):
            ports.setdefault(port["device_id"], []).append(port)
        return [{"id": id, "ports": each} for id, each in ports.items()]


_BY_SERVER: Final = _ByServer(Neutron, "port", "/ports", None, id_filter="device_id")


def oldest_first(ports: Iterable[Json]) -> list[Json]:
    return sorted(ports, key=lambda port: port.get("created_at", ""))


async def floating_ips(session: Session, ports: Sequence[Json]) -> Sequence[Json]:
    """Return those that lead to the ports. Nova's own list of addresses hears of them late."""
    ids = [port["id"] for port in ports]
    return await FLOATING_IPS.list(session, port_id=ids) if ids else []


class PortManager:
    """Manages the ports of one server, during one call of a handler."""

    def __init__(self, ctx: Context, nics: Sequence[Nic], groups: Sequence[str]) -> None:
        self._ctx, self._nics, self._groups = ctx, nics, groups

    async def attached(self) -> Sequence[Json]:
        """The server's ports, oldest first."""
        return oldest_first((await _BY_SERVER.watch(self._ctx, self._ctx.id))["ports"])

    async def for_boot(self) -> list[Json]:
        """The `networks` of a create. Ports that an earlier try made are used."""
        made, networks = match(self._nics, await self._own()), []
        for index, nic in enumerate(self._nics):
            if nic.needs_own_port or index in made or await self._staying_subnets(nic):
                entry = {"port": (made.get(index) or await self._make(index, nic))["id"]}
            else:
                entry = {"port": nic.port} if nic.port else {"uuid": nic.network}
                entry["fixed_ip"] = nic.address
            networks.append({key: each for key, each in (entry | {"tag": nic.tag}).items() if each})
        return networks

    async def adopt(self) -> None:
        """In an import: the ports that a create would have made are ours from now on."""
        if any(nic.needs_own_port for nic in self._nics):
            matched = match(self._nics, await self.attached())
            own = [port["id"] for at, port in matched.items() if self._nics[at].needs_own_port]
            await self._ctx.save(ports=own or None)

    async def reconcile(self, layouts: Sequence[Sequence[Nic]]) -> bool:
        """Take the next step from the former lists of NICs to the current one. True when done."""
        ctx, attached = self._ctx, await self.attached()
        former = [nic for layout in layouts for nic in layout]
        # They are chosen once, since an unspecific NIC would then match the next port too.
        if not steps.was_requested(ctx, "detach"):
            await self._unbind([nic for nic in former if nic not in self._nics])
            await self._detach(reassign(self._nics, layouts, attached)[1])
            await steps.record_requested(ctx, "detach")
        if not steps.was_requested(ctx, "attach"):
            for port in attached:
                if steps.was_requested(ctx, f"detach {port['id']}"):
                    ctx.progress(f"waiting for Nova to detach the port {port['id']}")
                    return False
            await steps.record_requested(ctx, "attach")

        kept = match(self._nics, attached, {nic.port for nic in former})
        for index, port in kept.items():
            if not self._nics[index].port:
                await self._update_port(port, self._nics[index], former)
        in_use = {port["id"] for port in attached}
        waiting = {index: each for index, each in enumerate(self._nics) if index not in kept}
        spare = match([*waiting.values()], await self._own(but=in_use))
        await self.delete_own(but=in_use | {port["id"] for port in spare.values()})
        # Nova answers when the port is attached, and the order of the calls is the guest's.
        for at, (index, nic) in enumerate(waiting.items()):
            if nic.is_unspecified and at not in spare:
                nic = nic._replace(network=await self._default_network(nic))
                if not nic.network:
                    continue
            if at in spare:
                await self._update_port(spare[at], nic, former)
            id = nic.port or (spare.get(at) or await self._make(index, nic))["id"]
            body = {"port_id": id} | ({"tag": nic.tag} if nic.tag else {})
            await self._ctx.client(Nova).post(
                SERVERS.url(self._ctx.id, _INTERFACES),
                {"interfaceAttachment": body},
                version="2.49" if nic.tag else None,
            )
        await self.bind_floating_ips()
        return True

    async def bind_floating_ips(self) -> None:
        if any(nic.floating_ip for nic in self._nics):
            for index, port in match(self._nics, await self.attached()).items():
                if (nic := self._nics[index]).floating_ip:
                    await bind(self._ctx, nic.floating_ip, port["id"], nic.address)

    async def refilter(self) -> None:
        """Give the ports that were made for the server its security groups."""
        for index, port in match(self._nics, await self.attached()).items():
            nic = self._nics[index]
            if not nic.port and (changes := await refilter(self._ctx, port, self._fields(nic))):
                await PORTS.update(self._ctx, port["id"], changes)

    async def drift(self, nic: Nic, port: Json) -> dict[str, Json]:
        """Return the fields in which a port that was made for a NIC is no longer as it was made."""
        if nic.port:
            return {}
        fields = {"admin_state_up": True, **nic.fields}
        names = (fields.keys() & port.keys()) - {*FILTER_FIELDS, "fixed_ips", "description"}
        differing = {name: port[name] for name in names if not agrees(fields[name], port[name])}
        return differing | await filter_drift(self._ctx, port, self._fields(nic))

    def _fields(self, nic: Nic) -> dict[str, Json]:
        has_groups = self._groups and nic.fields.get("port_security_enabled") is not False
        return ({"security_groups": [*self._groups]} if has_groups else {}) | {**nic.fields}

    async def _unbind(self, nics: Sequence[Nic]) -> None:
        """Unbind the floating IPs of these NICs, unless they have since been bound elsewhere."""
        wanted = {each.floating_ip for each in self._nics if each not in nics}
        for id in sorted({each.floating_ip for each in nics} - wanted - {""}):
            with suppress(NotFound):
                port = (await FLOATING_IPS.show(self._ctx, id))["port_id"]
                if port and (await PORTS.show(self._ctx, port))["device_id"] == self._ctx.id:
                    await bind(self._ctx, id, None)

    async def unbind_given_ports(self) -> None:
        """Before a delete: a port that outlives the server must not keep its floating IP."""
        await self._unbind([nic for nic in self._nics if nic.port])

    async def _detach(self, ports: Sequence[Json]) -> None:
        ctx = self._ctx
        for port in ports:
            if not steps.was_requested(ctx, step := f"detach {port['id']}"):
                with suppress(NotFound):
                    await request_detach(ctx, ctx.id, _INTERFACES, port["id"])
                await steps.record_requested(ctx, step)

    async def _update_port(self, port: Json, nic: Nic, former: Sequence[Nic]) -> None:
        ctx = self._ctx
        before = {
            key: value for each in former if each.fits(port) for key, value in each.fields.items()
        }
        fields = {key: each for key, each in UNSET_FIELDS.items() if key in before} | {**nic.fields}
        changes = {
            key: each
            for key, each in fields.items()
            if key not in (*FILTER_FIELDS, "fixed_ips")
            if not agrees(each, port.get(key))
            or (isinstance(each, dict) and each != before.get(key))
        }
        changes = as_port_update(port, changes, before) | await refilter(
            ctx, port, self._fields(nic)
        )
        change = await readdress(ctx, port, nic.asked(), leaving_test(ctx))
        for each in change.cut_off:
            if each["id"] == nic.floating_ip:
                await bind(ctx, nic.floating_ip, None)
        changes |= {} if change.fixed_ips is None else {"fixed_ips": change.fixed_ips}
        if changes:
            await PORTS.update(ctx, port["id"], changes)

    async def _default_network(self, nic: Nic) -> str:
        """The network that Nova would choose in a create, or nothing."""
        project = (await self._ctx.client(Cloud).token()).project_id
        usable = [
            each["id"]
            for each in await NETWORKS.list(self._ctx)
            if each["shared"] or each["project_id"] == project
        ]
        if len(usable) > 1:
            raise Refused("the project can use several networks, so the server must name one")
        if usable or not nic.allocates:
            return "".join(usable)
        reply = await self._ctx.client(Neutron).get(f"/auto-allocated-topology/{segment(project)}")
        return str(reply["auto_allocated_topology"]["id"])

    async def clean_up_orphans(self) -> None:
        """Once the server is gone: unbind the ports that still name it, and delete its own."""
        attached = await self.attached()
        used = match(self._nics, attached)
        made = [port for index, port in used.items() if not self._nics[index].port]
        for port in attached:
            with suppress(NotFound):
                if port in made:
                    await self._delete(port["id"])
                else:
                    await PORTS.update(self._ctx, port["id"], _UNBOUND)

    # Our own ports

    async def _make(self, index: int, nic: Nic) -> Json:
        ctx, network = self._ctx, nic.network
        if nic.subnet:
            network = (await SUBNETS.known(ctx, nic.subnet))["network_id"]
            if nic.network not in ("", network):
                raise Refused(f"the subnet {nic.subnet} is not on the network {nic.network}")
        body: dict[str, Json] = {"network_id": network, "name": f"{ctx.name[:200]}-port-{index}"}
        if asked := nic.asked() or await self._staying_subnets(nic):
            body["fixed_ips"] = asked
        body |= self._fields(nic)
        body["description"] = MARK.text(body.get("description", ""), ctx.token)
        await ctx.save(making_port=body["description"], port_asked_at=ctx.now())
        try:
            port = await PORTS.create(ctx, body)
        except (Busy, Refused):
            await ctx.save(making_port=None)
            raise
        await ctx.save(making_port=None, ports=[*ctx.data.get("ports", ()), port["id"]])
        return port

    async def _staying_subnets(self, nic: Nic) -> list[Json]:
        """Return the subnets to ask for, if Neutron might choose one that the run is to delete."""
        ctx, is_leaving = self._ctx, leaving_test(self._ctx)
        if nic.port or not nic.network or nic.asked() is not None:
            return []
        if not any(map(is_leaving, (await NETWORKS.known(ctx, nic.network))["subnets"])):
            return []
        return subnets_for_a_port(await SUBNETS.list(ctx, network_id=nic.network), is_leaving)

    async def _own_ids(self) -> list[str]:
        ctx, ids = self._ctx, self._ctx.data.get("ports", [])
        if mark := ctx.data.get("making_port"):
            listed = await PORTS.list(ctx, description=mark)
            new = {each["id"] for each in listed if each["description"] == mark} - {*ids}
            if not new and ctx.now() - ctx.data.get("port_asked_at", 0) < GRACE:
                raise Busy("Neutron may yet make a port that was asked for", retry_after=2)
            ids = sorted({*ids, *new})
            await ctx.save(making_port=None, ports=ids or None)
        return list(ids)

    async def _own(self, but: Container[str] = ()) -> Sequence[Json]:
        ids = [id for id in await self._own_ids() if id not in but]
        return await PORTS.list(self._ctx, id=ids) if ids else []

    async def delete_own(self, but: Container[str] = ()) -> None:
        """Once they are detached, or the server is gone."""
        ids = await self._own_ids()
        if to_delete := [id for id in ids if id not in but]:
            for id in to_delete:
                with suppress(NotFound):
                    await self._delete(id)
            await self._ctx.save(ports=[id for id in ids if id in but] or None)

    async def _delete(self, id: str) -> None:
        try:
            await PORTS.delete(self._ctx, id)
        except Rejected as error:
            if error.fault.status != 403:
                raise
            # Nova can lose a server without freeing its port, which a member may then not delete.
            await PORTS.update(self._ctx, id, _UNBOUND)
            await PORTS.delete(self._ctx, id)
