"""Barbican's kinds, and the listener that takes a certificate from it."""

from stoker_openstack.apis.barbican import (
    CONTAINERS,
    ORDERS,
    SECRETS,
    Barbican,
    payload,
    secrets_in,
)
from tests.openstack.fake.barbican import FakeBarbican
from tests.openstack.fuzz.design import properties_of
from tests.openstack.fuzz.kinds.base import (
    Family,
    Kind,
    Listing,
    Prop,
    draw_name,
    ref,
    required,
    some,
)


def _secret(draw):
    if draw.random.random() < 0.8:
        return draw.reference("secret")
    return draw.reference("order", where=lambda own: own["type"] == "key") | {
        "attr": ["secret_ref"]
    }


def _container_fits(design, key, container):
    """It has each name and each secret once, and a key pair is no secret."""
    entries = container.get("secrets", [])
    held = [each["ref"] for each in entries]
    held += [each for name, each in container.items() if name.endswith("_ref")]
    return (
        len({each["name"] for each in entries}) == len(entries)
        and len({each["ref"] for each in held}) == len(held)
        and all(properties_of(design, each).get("type", "key") == "key" for each in held)
    )


def _order_fits(design, key, order):
    settings = order["type"], order["algorithm"], order["bit_length"]
    if settings == ("asymmetric", "rsa", 1024):
        return True
    return settings[:2] == ("key", "aes") and settings[2] < 1024 and "pass_phrase" not in order


def _by_type(key, asymmetric):
    return required(
        lambda draw: draw.value(key if draw.properties["type"] == "key" else asymmetric)
    )


def _container(name, props, **options):
    return Kind(
        f"OS::Barbican::{name}Container",
        {"name": _NAME, **props},
        fits=_container_fits,
        vanishing=("container",),
        **options,
    )


_NAME = Prop(draw_name, 0.5)
_CERTIFICATE = ref("certificate")

KINDS = {
    "secret": Kind(
        "OS::Barbican::Secret",
        {
            "name": _NAME,
            "payload": Prop(["one", "two", "three"], 0.9),
            "secret_type": Prop(["passphrase"], default="opaque"),
            "algorithm": Prop(["aes", "des"]),
            "bit_length": Prop([128, 256]),
            "expiration": Prop(["2090-01-01T00:00:00", "2091-01-01T00:00:00"]),
        },
        vanishing=("secret",),
    ),
    "order": Kind(
        "OS::Barbican::Order",
        {
            "name": _NAME,
            "type": required(["key", "key", "asymmetric"]),
            "algorithm": _by_type(["aes"], ["rsa"]),
            "bit_length": _by_type([128, 256], [1024]),
            "pass_phrase": Prop(["open sesame", "shut sesame"]),
        },
        fits=_order_fits,
    ),
    "generic_container": _container(
        "Generic",
        {
            "secrets": Prop(
                some(lambda draw: {"name": draw.value(["a", "b", "c"]), "ref": _secret(draw)}, 3),
                0.9,
                default=[],
            )
        },
    ),
    "certificate": _container(
        "Certificate",
        {
            "certificate_ref": required(_secret),
            "private_key_ref": Prop(_secret, 0.6),
            "intermediates_ref": Prop(_secret),
        },
        weight=0.5,
    ),
    "rsa_container": _container(
        "RSA",
        {
            "public_key_ref": required(_secret),
            "private_key_ref": required(_secret),
            "private_key_passphrase_ref": Prop(_secret),
        },
        weight=0.5,
    ),
    "https_listener": Kind(
        "OS::Octavia::Listener",
        {
            "loadbalancer": required(ref("balancer")),
            "protocol": required(["TERMINATED_HTTPS"]),
            "protocol_port": required([443, 8443]),
            "default_tls_container_ref": required(_CERTIFICATE, by_name=False),
            "sni_container_refs": Prop(some(_CERTIFICATE), 0.3, by_name=False),
        },
        weight=0.4,
        claims=lambda design, key, own: [
            ("port", own["loadbalancer"]["ref"], own["protocol_port"])
        ],
        vanishing=("listener",),
    ),
}


async def _origin(project, url):
    """For what an order generated: that order, and which of its parts this is."""
    for order in await ORDERS.list(project.session):
        parts = {"key": order.get("secret_ref"), "pair": order.get("container_ref")}
        if parts["pair"]:
            containers = await CONTAINERS.list(project.session)
            pair = [each for each in containers if each["container_ref"] == parts["pair"]]
            parts |= secrets_in(*pair) if pair else {}
        for name in (name for name in parts if parts[name] == url):
            return {"order": order["order_ref"], "part": name}
    return {"order": None, "part": None}


async def _more_of_secret(project, secret):
    if (origin := await _origin(project, secret["secret_ref"]))["order"]:
        return origin
    return origin | {"payload": (await payload(project.session, secret) or b"").decode()}


def _listing(collection, **options):
    """Nothing is renamed, so an object keeps a name that is no longer set."""
    return Listing(
        collection, repeats=("creator_id",), generated=("name",), busy="PENDING", **options
    )


_PARTS = {"holders": lambda live: (live["order"],), "identity": ("part",)}
LISTINGS = [
    _listing(ORDERS),
    _listing(SECRETS, more=_more_of_secret, **_PARTS),
    _listing(
        CONTAINERS, more=lambda project, own: _origin(project, own["container_ref"]), **_PARTS
    ),
]
FAMILY = Family(Barbican, KINDS, LISTINGS, (FakeBarbican,), is_beneath=True)
