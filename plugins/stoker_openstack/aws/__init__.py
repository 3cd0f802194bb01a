"""CloudFormation's EC2 types, each imported on first use. Start with `instance`.

They are built on the types of Nova, Neutron and Cinder.
"""

from stoker.plugin import Deprecated

TYPES: dict[str, str | Deprecated] = {
    f"AWS::EC2::{name}": f"{__name__}.{module}:{name}"
    for module, names in {
        "instance": ("Instance",),
        "security_group": ("SecurityGroup",),
        "address": ("EIP", "EIPAssociation"),
        "volume": ("Volume", "VolumeAttachment"),
    }.items()
    for name in names
}
CONSTRAINTS: dict[str, str] = {}
