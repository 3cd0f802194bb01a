"""What an admin can change in Octavia: flavors, availability zones and their profiles."""

from tests.openstack.fake.generic import REQUIRED, GenericFake, Kind
from tests.openstack.fake.limits import Limits
from tests.openstack.fake.service import HttpError, route

_ADMIN = {"admin": True, "public": True}


def _pair(offer, profile, key, profile_key, **more):
    reference, data = f"{key}_profile_id", f"{key}_data"
    yield Kind(
        f"/lbaas/{profile}",
        profile_key,
        dict.fromkeys(("name", "provider_name", data), REQUIRED),
        plural=f"{profile_key}s",
        **_ADMIN,
    )
    yield Kind(
        f"/lbaas/{offer}",
        key,
        {"name": REQUIRED, "description": "", "enabled": True, reference: REQUIRED},
        plural=f"{key}s",
        fixed=(reference, more.get("id_key")),
        unique=("name",),
        refers={reference: f"/lbaas/{profile}"},
        **_ADMIN | more,
    )


class FakeOctaviaAdmin(Limits, GenericFake):
    default_limits = {"loadbalancer": -1, "pool": -1}
    limits_key = "quota"
    type = "load-balancer"
    prefix = "/v2"
    kinds = (
        *_pair("flavors", "flavorprofiles", "flavor", "flavorprofile"),
        *_pair(
            *("availabilityzones", "availabilityzoneprofiles"),
            *("availability_zone", "availability_zone_profile"),
            id_key="name",
        ),
        Kind("/lbaas/loadbalancers", "loadbalancer", {}),
    )

    def check_write(self, kind, call, wanted, before):
        is_profile = before and "provider_name" in wanted
        if is_profile and self.users_of(wanted["id"]) and call.body[kind.key].keys() - {"name"}:
            raise HttpError(409, "The profile is in use and cannot be modified.")

    @route("GET", "/lbaas/providers")
    def providers(self, call):
        return {"providers": [{"name": "amphora"}]}
