"""From the many forms of endpoint and version document to an API's root."""

import pytest

from stoker.plugin import Refused
from stoker_openstack.client import Token
from stoker_openstack.client.discovery import Api, choose, document_url
from tests.openstack.fake import FakeCloud
from tests.openstack.fake.service import FakeService

HOST = "https://cloud.test"


def version(id, path, **more):
    return {"id": id, "links": [{"rel": "self", "href": f"http://10.0.0.1/{path}"}], **more}


@pytest.mark.parametrize(
    ("endpoint", "major", "asked", "document", "root", "newest"),
    [
        ("/net", 2, "/net/", {"versions": [version("v2.0", "v2.0/")]}, "/net/v2.0", (2, 0)),
        (
            "",
            2,
            "/",
            {
                "versions": [version(f"v2.{n}", "v2") for n in (9, 17)]
                + [version("v2.18", "v2", status="EXPERIMENTAL")]
            },
            "/v2",
            (2, 17),
        ),
        (
            "/v2.1/abc",
            2,
            "/v2.1/",
            {"version": version("v2.1", "v2.1", version="2.104")},
            "/v2.1/abc",
            (2, 104),
        ),
        (
            "/v2/abc",
            3,
            "",
            {"versions": [version("v3.0", "v3/", version="3.71")]},
            "/v3/abc",
            (3, 71),
        ),
        ("/id", 3, "/id/", {"versions": {"values": [version("v3.14", "v3/")]}}, "/id/v3", (3, 14)),
    ],
)
def test_the_root_stays_on_the_catalogs_host(endpoint, major, asked, document, root, newest):
    assert document_url(HOST + endpoint, major) == HOST + asked
    assert choose(HOST + endpoint, major, document) == Api(HOST + root, newest)


@pytest.mark.parametrize(
    "document",
    [None, [], {}, {"versions": [1]}, {"version": "x"}, {"versions": [version("v1", "v1")]}],
)
def test_anything_else_offers_no_version(document):
    assert choose(HOST, 2, document) is None


def test_the_catalog_is_read_by_type_interface_and_region():
    def entry(kind, *places):
        endpoints = [{"interface": i, "region_id": r, "url": f"{kind}-{i}-{r}"} for i, r in places]
        return {"type": kind, "endpoints": endpoints}

    volumes = entry("volumev3", ("public", "north"), ("internal", "north"), ("public", "south"))
    token = Token("t", [entry("identity", ("public", "hub")), volumes])
    types = ("block-storage", "volumev3")
    assert token.endpoint(types, "internal", "north") == "volumev3-internal-north"
    assert token.endpoint(["identity"], "public", "south") == "identity-public-hub"
    with pytest.raises(Refused, match="not internal in south, only internal in north, public"):
        token.endpoint(types, "internal", "south")
    with pytest.raises(Refused, match='no "alarming" service'):
        token.endpoint(["alarming"], "public", "north")
    with pytest.raises(Refused, match="set region_name to one of north, south"):
        token.region(None)


async def test_a_service_may_state_its_microversions_only_at_its_root():
    class Terse(FakeService):
        type, prefix, microversions = "baremetal", "/v1", ("1.1", "1.53")
        versioned_in_catalog = True

        def version_document(self, path):
            return {"id": "v1"} if path else super().version_document(path)

    api = await FakeCloud(Terse).connect().api("Ironic", ["baremetal"], 1)
    assert api == Api("https://baremetal.cloud.test/v1", (1, 53))
