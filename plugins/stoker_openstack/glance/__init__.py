"""Glance's resource type, in `image`, and its custom constraint. Each is imported on first use."""

from stoker.plugin import Deprecated

TYPES: dict[str, str | Deprecated] = {"OS::Glance::WebImage": f"{__name__}.image:WebImage"}
CONSTRAINTS: dict[str, str] = {"glance.image": "stoker_openstack.apis.glance:IMAGES.find"}
