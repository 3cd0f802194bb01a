"""Types that use every feature of the schema, and look-ups that record their questions."""

from __future__ import annotations

from typing import Annotated, Literal

from stoker.plugin import (
    UNKNOWN,
    Add,
    AllowedPattern,
    Ambiguous,
    Attribute,
    Custom,
    Delete,
    Invalid,
    Json,
    Length,
    Normalize,
    NotFound,
    Range,
    Replace,
    Resolve,
    Resource,
    ResourceError,
    Struct,
    prop,
)


async def find_id(session, name):
    if name == "twin":
        raise Ambiguous("object", name, ["id-1", "id-2"])
    if name == "outage":
        raise ResourceError("the service is down")
    if name.startswith("missing"):
        raise NotFound(f'nothing is named "{name}"')
    return UNKNOWN if name == "later" else "id-" + name.removeprefix("id-")


async def find_subnet(session, name, network):
    return f"{network}/{name}"


Id = Annotated[str, Resolve(find_id)]


class Address(Struct):
    subnet: Annotated[str, Resolve(find_subnet, within="network")] = prop("Its subnet.")
    ip: Annotated[str, Custom("ip_addr")] | None = prop("The address.", default=None)


class Port(Struct):
    addresses: list[Address] = prop("Fixed addresses.", default=[])
    network: Id = prop("Its network.", formerly="uuid")
    kind: Literal["normal", "direct"] = prop("Its kind.", default="normal", name="class")
    mtu: Annotated[int, Range(min=68)] = prop("Largest packet.", default=1500)

    def validate(self):
        if self.kind == "direct" and self.mtu > 9000:
            raise Invalid("a direct port takes at most 9000", "mtu", hint="lower it")


class Login(Struct):
    user: str = prop("Who.", default="root")
    password: Annotated[str, Length(min=8)] | None = prop("Proof.", default=None, secret=True)


class Rolling(Struct):
    batch: int = prop("How many at once.", default=1)


class Server(Resource, update_policy=Rolling):
    """A machine.

    It runs an image.
    """

    image: Id = prop("What it runs.", formerly=("image_id", "imageRef"))
    size: Annotated[int, Range(1, 8)] = prop("Cores.", default=1, update_allowed=True)
    zone: Annotated[str, AllowedPattern("a|b")] | None = prop(
        "Where.", default=None, immutable=True
    )
    ports: list[Port] = prop("Its ports.", default=[])
    groups: Annotated[list[Id], Normalize(sorted)] = prop("Firewalls.", default=[])
    labels: dict[str, str] = prop("Labels.", default={})
    login: Login | None = prop("How to get in.", default=None)
    extra: Json = prop("Anything.", default=None, partial=True)
    diskless: bool = prop("No disk.", default=False, deprecated="leave it out")
    debug: bool = prop("Chatter.", default=False, hidden=True)
    personality: Json = prop("Files.", unsupported="the service has dropped it")

    attributes = {"address": Attribute("Where it answers.", live=True)}
    rules = (
        Replace("network", "ports", lambda name: [{"network": name}]),
        Replace("admin_pass", "login.password"),
        Replace("legacy.cores", "size"),
        Add("groups", source="group"),
        Delete("config_drive", "every server has one"),
    )

    def validate(self):
        if self.size < len(self.ports):
            raise Invalid("each port needs a core", "ports")

    async def handle_update(self, ctx, old):
        pass


class Recorder:
    def __init__(self):
        self.asked = []

    async def resolve(self, key, rule, value):
        self.asked.append((key, value))
        return await rule.find(None, value)

    async def check(self, constraint, value):
        self.asked.append((constraint, value))
        if value == "bad":
            raise Invalid(f'"{value}" is not an address')


def holder(annotation, base=Resource, **options):
    """A class with one property, `value`."""
    members = {"__annotations__": {"value": annotation}, "value": prop("A value.", **options)}
    return type("Holder", (base,), members)
