"""The kinds of Cinder's administrators, and a volume of one of their types."""

from stoker_openstack.apis.cinder import QOS_SPECS, VOLUME_TYPES, Cinder
from tests.openstack.fake.cinder_admin import FakeCinderAdmin
from tests.openstack.fuzz.design import of_kind, properties_of
from tests.openstack.fuzz.kinds.base import (
    DESCRIPTION,
    Family,
    Kind,
    Link,
    Listing,
    Prop,
    draw_unique_name,
    given,
    ref,
    required,
    some,
    some_keys,
)


def _volume_fits(design, key, volume):
    type = properties_of(design, volume["volume_type"])
    return type.get("is_public", True) or "projects" in type


def _settings(design, key, volume):
    type, associations = volume["volume_type"], of_kind(design, "qos_association")
    limits = [each for each in associations if type in associations[each]["volume_types"]]
    return [*of_kind(design, "encryption", volume_type=type), *limits]


_TYPE = ref("volume_type")

KINDS = {
    "volume_type": Kind(
        "OS::Cinder::VolumeType",
        {
            "name": required(draw_unique_name),
            "description": DESCRIPTION,
            "metadata": Prop(
                some_keys(["a:tier", "a:team"], ["gold", 3]), 0.4, default={}, sets=("extra_specs",)
            ),
            "is_public": Prop(
                [False], 0.3, default=True, sets=("os-volume-type-access:is_public", "projects")
            ),
            "projects": Prop([given("own-project")], 0.3, default=[]),
        },
        fits=lambda design, key, own: "is_public" in own or "projects" not in own,
        vanishing=("volume type",),
    ),
    "encryption": Kind(
        "OS::Cinder::EncryptedVolumeType",
        {
            "volume_type": required(_TYPE),
            "provider": required(["luks", "plain"]),
            "control_location": Prop(["back-end"], default="front-end"),
            "cipher": Prop(["aes-xts-plain64", "aes-cbc-essiv"], 0.8),
            "key_size": Prop([128, 256], 0.8),
        },
        claims=lambda design, key, own: [("encryption", own["volume_type"]["ref"])],
        borrows_id=True,
        vanishing=("encryption",),
    ),
    "qos_specs": Kind(
        "OS::Cinder::QoSSpecs",
        {
            "name": Prop(draw_unique_name, 0.6),
            "specs": required(
                lambda draw: (
                    some_keys(["read_iops_sec", "write_iops_sec"], [100, "200"])(draw)
                    | draw.value([{}, {}, {"consumer": "front-end"}])
                ),
                sets=("consumer",),
            ),
        },
        weight=0.5,
        vanishing=("QoS specification",),
    ),
    "qos_association": Kind(
        "OS::Cinder::QoSAssociation",
        {"qos_specs": required(ref("qos_specs")), "volume_types": required(some(_TYPE, 3))},
        claims=lambda design, key, own: [("QoS", each["ref"]) for each in own["volume_types"]],
        vanishing=("QoS association",),
    ),
    "typed_volume": Kind(
        "OS::Cinder::Volume",
        {"size": required([1]), "volume_type": required(_TYPE, sets=("encrypted",))},
        weight=0.7,
        fits=_volume_fits,
        needs=_settings,
        vanishing=("volume",),
    ),
}


async def _more_of_type(project, type):
    cinder, projects = project.session.client(Cinder), []
    if not type["is_public"]:
        reply = await cinder.get(VOLUME_TYPES.url(type["id"], "os-volume-type-access"))
        projects = [each["project_id"] for each in reply["volume_type_access"]]
    encryption = await cinder.get(VOLUME_TYPES.url(type["id"], "encryption"))
    return {"projects": projects, "encryption": encryption}


def _type_links(type):
    def decrypt(session):
        url = VOLUME_TYPES.url(type["id"], "encryption", held["encryption_id"])
        return session.client(Cinder).delete(url)

    def disassociate(session):
        url = QOS_SPECS.url(type["qos_specs_id"], "disassociate")
        return session.client(Cinder).get(url, vol_type_id=type["id"])

    if held := type["encryption"]:
        fields = {each: held[each] for each in ("control_location", "cipher", "key_size")}
        yield Link("encryption", (type["id"], held["provider"]), decrypt, fields)
    if type["qos_specs_id"]:
        yield Link("QoS association", (type["id"], type["qos_specs_id"]), disassociate)


LISTINGS = [
    Listing(QOS_SPECS, is_shared=True, generated=("name",)),  # which it keeps if that is unset
    Listing(
        VOLUME_TYPES,
        is_shared=True,
        repeats=("encryption", "qos_specs_id"),
        links=_type_links,
        more=_more_of_type,
    ),
]
FAMILY = Family(
    Cinder,
    KINDS,
    LISTINGS,
    (FakeCinderAdmin,),
    admin_paths=r"/v3/(\w+/)?(types|qos-specs|projects)\b",
    is_beneath=True,
)
