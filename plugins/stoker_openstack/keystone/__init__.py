"""Keystone's types and custom constraints, each imported on first use. Start with `base`."""

from stoker.plugin import Deprecated

TYPES: dict[str, str | Deprecated] = {
    f"OS::Keystone::{name}": f"{__name__}.{module}:{name}"
    for module, names in {
        "tenancy": ("Domain", "Project", "Role"),
        "actors": ("User", "Group", "UserRoleAssignment", "GroupRoleAssignment"),
        "catalog": ("Region", "Service", "Endpoint"),
    }.items()
    for name in names
}
CONSTRAINTS: dict[str, str] = {
    f"keystone.{name}": f"stoker_openstack.apis.keystone:{name.upper()}S.find"
    for name in ("domain", "group", "project", "region", "role", "service", "user")
}
