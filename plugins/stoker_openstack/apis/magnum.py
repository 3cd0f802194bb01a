"""Magnum's API, and the property types that name its objects."""

from __future__ import annotations

from typing import Annotated, Final

from stoker.plugin import Resolve
from stoker_openstack.client import Service
from stoker_openstack.collection import Patched


class Magnum(Service):
    """The container infrastructure service."""

    types = ("container-infra", "container-infrastructure-management")
    major = 1
    microversion_name = "container-infra"


TEMPLATES: Final = Patched(
    Magnum, "cluster template", "/clustertemplates", None, id_key="uuid", name_filter=False
).listing(sort_dir="desc")
CLUSTERS: Final = Patched(
    Magnum, "cluster", "/clusters", None, detail="/detail", id_key="uuid", name_filter=False
).listing(sort_dir="desc")

TemplateId = Annotated[str, Resolve(TEMPLATES.find)]
