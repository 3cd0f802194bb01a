"""AWS::RDS::DBInstance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Final

from stoker.plugin import (
    Adopted,
    After,
    AllowedPattern,
    AllowedValues,
    Attribute,
    Before,
    Child,
    Invalid,
    Json,
    Member,
    Nested,
    NotFound,
    did_you_mean,
    prop,
)

_MEMBER: Final = "DatabaseInstance"
_PORT: Final = 3306


class DBInstance(Nested):
    """An `OS::Trove::Instance` with one database and one user, in CloudFormation's words."""

    size: int = prop("The GiB of its volume.", name="AllocatedStorage", update_allowed=True)
    flavor: Annotated[
        str, AllowedPattern(r"db\..+", description='must be "db." and then a flavor')
    ] = prop("Its flavor, such as db.m1.small.", name="DBInstanceClass", update_allowed=True)
    database: str = prop(
        "Its database. A change drops the old one.", name="DBName", update_allowed=True
    )
    engine: Annotated[str, AllowedValues("MySQL")] = prop("Its software.", name="Engine")
    user: str = prop("The database's user.", name="MasterUsername", update_allowed=True)
    password: str = prop(
        "That user's password.", name="MasterUserPassword", secret=True, update_allowed=True
    )
    port: Annotated[int, AllowedValues(_PORT)] = prop(
        "The port on which it listens, which Trove decides.", name="Port", default=_PORT
    )
    security_groups: Json = prop(
        "Who may connect.",
        name="DBSecurityGroups",
        default=None,
        update_allowed=True,
        deprecated="it has no effect, as in Heat; Trove gives the instance a group of its own",
    )
    key_name: str | None = prop(
        "A key pair for logging in to its server.",
        name="KeyName",
        default=None,
        update_allowed=True,
        deprecated="it has no effect, since only the cloud's operator can reach Trove's servers",
    )

    attributes = {
        "Endpoint.Address": Attribute("Its name in DNS, or its address."),
        "Endpoint.Port": Attribute("Its port."),
    }

    def child(self, before: Before) -> Child:
        user = {"name": self.user, "password": self.password, "databases": [self.database]}
        properties = {
            "datastore_type": "mysql",
            "flavor": self.flavor.removeprefix("db."),
            "size": self.size,
            "databases": [{"name": self.database}],
            "users": [user],
        }
        return Child({_MEMBER: Member("OS::Trove::Instance", properties)})

    def adopt(self, members: Sequence[str]) -> Adopted:
        raise Invalid(
            "Heat runs this database on a plain server, and stoker would run it on Trove",
            hint="map the type to Heat's template for it in the environment's resource_registry",
        )

    def get_attribute(self, stack: After, name: str, *path: Json) -> Json:
        if name not in self.attributes:
            hint = did_you_mean(name, self.attributes)
            raise NotFound(f'it has no attribute "{name}"' + (f"; {hint}" if hint else ""))
        if name == "Endpoint.Port":
            return str(self.port)
        return stack.members[_MEMBER].attribute("hostname")
