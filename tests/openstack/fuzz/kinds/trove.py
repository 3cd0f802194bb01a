"""Trove's kind."""

from stoker_openstack.apis.trove import INSTANCES, Trove
from stoker_openstack.trove.contents import databases_of, users_of
from tests.openstack.fake.trove import FakeTrove
from tests.openstack.fuzz.kinds import neutron
from tests.openstack.fuzz.kinds.base import NAME, Family, Kind, Listing, Prop, given, required, some


def _needs(design, key, instance):
    """The guest needs a way out of each subnet that it may be on."""
    nic = instance["networks"][0]
    subnets = neutron.possible_subnets(design, nic["network"], None, nic.get("fixed_ip"))
    ways = [neutron.way_out(design, each) for each in subnets]
    return [*subnets, *(each for way in ways for each in way)] if all(ways) else []


def _fits(design, key, instance):
    [nic, *others], users = instance["networks"], instance.get("users", ())
    databases = {each["name"] for each in instance.get("databases", ())}
    return (
        not others
        and bool(_needs(design, key, instance))
        and neutron.filters(design, nic["network"])
        and neutron.place_fits(design, nic["network"], None, nic.get("fixed_ip"))
        and len({each["name"] for each in users}) == len(users)
        and all({*each["databases"]} <= databases for each in users)
    )


def _user(draw):
    names = [each["name"] for each in draw.needed("databases")]
    login = {"name": draw.value(["ann", "bob"]), "password": draw.value(["open_1", "open_2"])}
    return login | {"databases": some(names)(draw)}


KINDS = {
    "database": Kind(
        "OS::Trove::Instance",
        {
            "name": NAME,
            "flavor": required(given("m1.tiny", "m1.small")),
            "size": required([1, 1, 2], grows_only=True, sets=("volume",)),
            "datastore_type": required(["mysql"]),
            "datastore_version": required(["8.0"]),
            "networks": required(lambda draw: [neutron.draw_place(draw)]),
            "databases": Prop(
                some([{"name": each} for each in ("shop", "blog", "wiki")], 3), 0.8, default=[]
            ),
            "users": Prop(some(_user), 0.5, default=[]),
        },
        fits=_fits,
        claims=lambda design, key, own: neutron.address_claims(own["networks"][0].get("fixed_ip")),
        needs=_needs,
        vanishing=("database instance",),
    ),
}


async def _more_of_instance(project, instance):
    """The fake makes no port, so nothing keeps the subnet that its request named."""
    return {
        "nics": [each.get("net-id") or each["ip_address"] for each in instance.get("nics", ())],
        "flavor": instance["flavor"]["id"],
        "databases": await databases_of(project.session, instance["id"]),
        "users": await users_of(project.session, instance["id"]),
    }


LISTINGS = [
    Listing(
        INSTANCES,
        repeats=("flavorRef", "addresses", "service_status_updated", "task"),
        generated=("ip",),
        busy="NEW|BUILD|RESIZE|REBOOT|SHUTDOWN",
        more=_more_of_instance,
    )
]
FAMILY = Family(Trove, KINDS, LISTINGS, (FakeTrove,))
