"""Service chains, which lead chosen traffic through appliances."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from ipaddress import ip_network
from typing import Annotated, Final, Literal, Self

from stoker.plugin import (
    Invalid,
    Json,
    Length,
    Normalize,
    Peer,
    Proposal,
    Range,
    Resolve,
    Session,
    Verdict,
    dump,
    is_known,
    prop,
)
from stoker_openstack.apis.neutron import (
    FLOW_CLASSIFIERS,
    PORT_CHAINS,
    PORT_PAIR_GROUPS,
    PORT_PAIRS,
    Cidr,
    PortId,
)
from stoker_openstack.neutron import edges, parts
from stoker_openstack.neutron.base import Described, Exclusive, as_set
from stoker_openstack.verdicts import Claims, are_known, conflict, dependants, known_items

PortNumber = Annotated[int, Range(1, 65535)]
_ENDS: Final = ("source", "destination")


def _overlap(one: Json, other: Json, *exact: str) -> bool:
    """Whether some packet matches two classifiers. A field that is unset matches all."""

    def are_set(key: str) -> bool:
        return all(each[key] and is_known(each[key]) for each in (one, other))

    for key in ("ethertype", "protocol", *exact):
        if one[key] and other[key] and one[key] != other[key]:
            return False
    for end in _ENDS:
        prefix, low, high = (
            f"{end}_{key}" for key in ("ip_prefix", "port_range_min", "port_range_max")
        )
        if are_set(prefix):
            first, second = (ip_network(each[prefix], strict=False) for each in (one, other))
            if not first.overlaps(second):
                return False
        for a, b in (one, other), (other, one):
            if a[low] and b[high] and is_known([a[low], b[high]]) and a[low] > b[high]:
                return False
    return True


async def _chains_with(session: Session, proposal: Proposal, key: str, id: str) -> Verdict:
    chains = [each for each in await PORT_CHAINS.list(session) if id in each[key]]
    return Verdict(dependants=dependants(proposal, PORT_CHAINS.noun, chains))


class FlowClassifier(Described):
    """Picks the traffic that enters a port chain. No two of a project may overlap."""

    protocol: Literal["tcp", "udp", "icmp"] | None = prop("By default any.", default=None)
    ethertype: Literal["IPv4", "IPv6"] = prop("The version of IP.", default="IPv4")
    source_ip_prefix: Cidr | None = prop("The addresses that it comes from.", default=None)
    destination_ip_prefix: Cidr | None = prop("The addresses that it goes to.", default=None)
    source_port_range_min: PortNumber | None = prop("The first source port.", default=None)
    source_port_range_max: PortNumber | None = prop("The last source port.", default=None)
    destination_port_range_min: PortNumber | None = prop("The first target port.", default=None)
    destination_port_range_max: PortNumber | None = prop("The last target port.", default=None)
    logical_source_port: PortId | None = prop("The Neutron port that it leaves.", default=None)
    logical_destination_port: PortId | None = prop("The one that it goes to.", default=None)
    l7_parameters: dict[str, Json] | None = prop("What a driver matches in layer 7.", default=None)

    collection = FLOW_CLASSIFIERS

    def validate(self) -> None:
        for end in _ENDS:
            prefix, low, high = (
                f"{end}_{key}" for key in ("ip_prefix", "port_range_min", "port_range_max")
            )
            first, last = getattr(self, low), getattr(self, high)
            if (first or last) and self.protocol not in ("tcp", "udp"):
                raise Invalid('needs the protocol "tcp" or "udp"', low if first else high)
            if first and last and last < first:
                raise Invalid(f'must not be less than "{low}"', high)
            if (text := getattr(self, prefix)) and (":" in text) != (self.ethertype == "IPv6"):
                raise Invalid(f"must be an {self.ethertype} prefix, as ethertype says", prefix)

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        ports = [f"logical_{end}_port" for end in _ENDS]
        listed = await FLOW_CLASSIFIERS.list(ctx)
        ids = [each["id"] for each in listed if _overlap(proposal.values, each, *ports)]
        if not are_known(proposal, *proposal.values.keys() - {"name", "description", *ports}):
            return Verdict(conflicts=ids, certain=False)
        problem = "the flow classifier {} matches some of the same traffic"
        return Verdict(conflicts=[conflict(proposal, id, problem=problem.format(id)) for id in ids])

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return await _chains_with(ctx, proposal, "flow_classifiers", current.id)


class PortPair(Described, Exclusive):
    """The two ports by which traffic enters and leaves one appliance."""

    ingress: PortId = prop("The port by which it enters.")
    egress: PortId = prop("The port by which it leaves, which may be the same.")
    service_function_parameters: dict[str, Json] = prop(
        "Its correlation and its weight.", default={"correlation": None}
    )

    collection = PORT_PAIRS
    clash = "has these ports"

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield from map(edges.server_on, (self.ingress, self.egress))

    def holds(self) -> list[str]:
        return [f"neutron:port-pair:{self.ingress}:{self.egress}"]

    async def rivals(self, ctx: Session, proposal: Proposal) -> Sequence[Json]:
        return await PORT_PAIRS.list(ctx, ingress=self.ingress, egress=self.egress)

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        groups = [
            each for each in await PORT_PAIR_GROUPS.list(ctx) if current.id in each["port_pairs"]
        ]
        return Verdict(dependants=dependants(proposal, PORT_PAIR_GROUPS.noun, groups))


class PortPairGroup(Described, Exclusive):
    """Appliances of one kind, which share the traffic of one step of a chain."""

    port_pairs: Annotated[list[Annotated[str, Resolve(PORT_PAIRS.find)]], Normalize(as_set)] = prop(
        "Its port pairs. Each can be in one group.", update_allowed=True
    )

    collection = PORT_PAIR_GROUPS
    clash = "has one of these port pairs"

    def holds(self) -> list[str]:
        return parts.claims(dump(self)["port_pairs"])

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json]:
        return parts.dropping(other, "port_pairs", dump(self)["port_pairs"])

    async def rivals(self, ctx: Session, proposal: Proposal) -> Sequence[Json]:
        pairs = {*known_items(proposal.values["port_pairs"])}
        return [each for each in await PORT_PAIR_GROUPS.list(ctx) if pairs & {*each["port_pairs"]}]

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return await _chains_with(ctx, proposal, "port_pair_groups", current.id)


class PortChain(Described):
    """Leads the traffic that its classifiers pick through one group of appliances after another."""

    port_pair_groups: Annotated[
        list[Annotated[str, Resolve(PORT_PAIR_GROUPS.find)]], Length(min=1)
    ] = prop("Its steps, in order.", update_allowed=True)
    flow_classifiers: Annotated[
        list[Annotated[str, Resolve(FLOW_CLASSIFIERS.find)]], Normalize(as_set)
    ] = prop("What enters it. Each can be in one chain.", default=[], update_allowed=True)
    chain_parameters: dict[str, Json] = prop(
        "Its correlation, and whether it is symmetric.", default={"correlation": "mpls"}
    )

    collection = PORT_CHAINS
    ordered = frozenset({"port_pair_groups"})

    def _path(self) -> str:
        """Neutron allows one chain through the same groups in the same order."""
        return f"neutron:chain:{':'.join(self.port_pair_groups)}"

    def needs_replacement(self, old: Self) -> str | None:
        places = {id: at for at, id in enumerate(old.port_pair_groups)}
        is_moved = any(places.get(id, at) != at for at, id in enumerate(self.port_pair_groups))
        return "Neutron keeps each group of a chain in its first place" if is_moved else None

    def holds(self) -> Iterator[str]:
        yield from parts.claims(dump(self)["flow_classifiers"])
        yield self._path()

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        """It can give up classifiers. It never skips a step, which may be a firewall."""
        values = dump(self)
        groups = values["port_pair_groups"]
        if other.id in known_items(groups) or (
            is_known(groups) and self._path() in Claims.of(other).known
        ):
            return None
        changes = parts.dropping(other, "flow_classifiers", values["flow_classifiers"])
        is_same = values["flow_classifiers"] == dump(own.resource)["flow_classifiers"]
        if isinstance(other.resource, PortChain) and is_same and values["flow_classifiers"]:
            return {"flow_classifiers": []}  # which of them overlap, only Neutron can tell
        return changes

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        return await self._rivals(ctx, proposal, "")

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        return await self._rivals(ctx, proposal, live["id"])

    async def _rivals(self, ctx: Session, proposal: Proposal, own: str) -> Verdict:
        """Name the chains that have these steps, or that take some of the same traffic."""
        wanted = proposal.values
        others = [each for each in await PORT_CHAINS.list(ctx) if each["id"] != own]
        known = {each["id"]: each for each in await FLOW_CLASSIFIERS.list(ctx)} if others else {}

        def classifiers(chain: Json) -> Sequence[Json]:
            return [known[id] for id in known_items(chain["flow_classifiers"]) if id in known]

        names, doubtful = [], []
        for chain in others:
            pairs = ((a, b) for a in classifiers(wanted) for b in classifiers(chain))
            if chain["port_pair_groups"] == wanted["port_pair_groups"] or any(
                _overlap(*each) for each in pairs
            ):
                problem = f"the port chain {chain['id']} has these groups, or some of this traffic"
                names.append(conflict(proposal, chain["id"], problem=problem))
            elif chain["flow_classifiers"] and not are_known(proposal, "flow_classifiers"):
                doubtful.append(chain["id"])
        return Verdict(conflicts=names + doubtful, certain=not doubtful)
