"""Judges a change of a server's ports or volumes: what is in its way, and what it cuts off."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from stoker.plugin import Json, Proposal, Refused, Session
from stoker_openstack import server_states
from stoker_openstack.apis.cinder import VOLUMES, is_failed
from stoker_openstack.apis.neutron import FLOATING_IPS, PORTS, SUBNETS
from stoker_openstack.cinder import attaching
from stoker_openstack.neutron import keys, users
from stoker_openstack.neutron.addresses import readdress
from stoker_openstack.neutron.base import require_defaults
from stoker_openstack.neutron.filtering import FILTER_FIELDS
from stoker_openstack.nova.disks import Disk
from stoker_openstack.nova.nics import Nic, reassign
from stoker_openstack.nova.ports import oldest_first
from stoker_openstack.verdicts import is_leaving


async def nic_holders(session: Session, proposal: Proposal, nics: Sequence[Nic]) -> list[str]:
    """Name the objects that have what some new NICs need, and refuse if one is someone else's."""
    names = []
    for nic in nics:
        if nic.address:
            network = nic.network or (await SUBNETS.known(session, nic.subnet))["network_id"]
            names += await users.address_holders(session, proposal, network, [nic.address])
            await users.require_subnets(session, proposal, network, [nic.address])
        if nic.port and not proposal.managed(keys.use_of(nic.port)):
            device = (await PORTS.show(session, nic.port))["device_id"]
            is_own = proposal.current and device == proposal.current.id
            if device and not (is_own or _names_a_device(proposal, nic.port)):
                raise Refused(f"the port {nic.port} is in use by {device}; detach it first")
        if nic.port and nic.floating_ip:
            live = await FLOATING_IPS.show(session, nic.floating_ip)
            names += await users.rival_binders(session, proposal, live, nic.port, None)
    return names


def _names_a_device(proposal: Proposal, port: str) -> bool:
    """Return whether the stack itself has set a port's device, and so may be clearing it."""
    return any(getattr(each.resource, "device_id", "") for each in proposal.managed(port))


async def check_volumes(session: Session, proposal: Proposal, disks: Sequence[Disk]) -> None:
    """Refuse the given volumes that cannot be attached, or freed without being deleted."""
    for disk in filter(lambda disk: disk.volume, disks):
        live = await VOLUMES.show(session, disk.volume)
        attaching.require_free(proposal, live)
        if is_failed(live):
            raise Refused(f"the volume {disk.volume} is in state {live['status']}")
        if disk.boots and live["bootable"] == "false":
            raise Refused(f"the volume {disk.volume} is not bootable")


def keys_among(proposal: Proposal, entries: Json) -> list[str]:
    """Return the keys that the stack holds for what a partly unknown list of entries names."""
    found = []
    for entry in entries if isinstance(entries, list) else ():
        values = entry.values() if isinstance(entry, dict) else [entry]
        texts = [each for each in values if isinstance(each, str)]
        found += [key for key in _possible_keys(texts) if proposal.managed(key)]
    return found


def _possible_keys(texts: Sequence[str]) -> Iterator[str]:
    for text in texts:
        yield from (keys.use_of(text), keys.binding_of(text), attaching.attachment_key(text))
        yield from (keys.address(place, text) for place in texts)


async def nic_dependants(
    session: Session, proposal: Proposal, live: Json, before: Sequence[Nic], after: Sequence[Nic]
) -> list[str]:
    """Name the bindings that a change of NICs cuts off, and refuse one that Nova cannot make."""
    attached = oldest_first(await PORTS.list(session, device_id=live["id"]))
    kept, leaving = reassign(after, [before], attached)
    if leaving or len(kept) < len(after):
        server_states.require(proposal, live, "change the ports of")
    names = []
    for index, port in kept.items():
        if not (nic := after[index]).port:
            were_set = {key for each in before if each.fits(port) for key in each.fields}
            require_defaults(were_set - {*nic.fields, *FILTER_FIELDS, "fixed_ips", "mac_address"})
            change = await readdress(session, port, nic.asked(), partial(is_leaving, proposal))
            names += [users.binder(proposal, each) for each in change.cut_off]
    if leaving and proposal.managed(association := keys.binding_to(live["id"])):
        ids = [port["id"] for port in leaving]
        names += [association] if await FLOATING_IPS.list(session, port_id=ids) else []
    return names
