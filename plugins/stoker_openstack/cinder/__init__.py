"""Cinder's types and custom constraints, each imported on first use. Start with `volume`."""

from stoker.plugin import Deprecated

TYPES: dict[str, str | Deprecated] = {
    "OS::Cinder::Volume": f"{__name__}.volume:Volume",
    "OS::Cinder::VolumeAttachment": f"{__name__}.attachment:VolumeAttachment",
}
CONSTRAINTS: dict[str, str] = {
    f"cinder.{name}": f"stoker_openstack.apis.cinder:{collection}.find"
    for name, collection in {
        "backup": "BACKUPS",
        "qos_specs": "QOS_SPECS",
        "snapshot": "SNAPSHOTS",
        "volume": "VOLUMES",
        "vtype": "VOLUME_TYPES",
    }.items()
}
