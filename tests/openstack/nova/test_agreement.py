"""What the types assume of Nova and Cinder. The fakes and the real services both pass these."""

import json
import uuid

import pytest

from stoker.plugin import Busy, NotFound
from stoker_openstack.apis.cinder import VOLUME_TYPES, VOLUMES, Cinder
from stoker_openstack.apis.glance import IMAGES
from stoker_openstack.apis.nova import FLAVORS, KEY_PAIRS, SERVERS, Nova, act
from stoker_openstack.client import Rejected
from tests.openstack.neutron.test_agreement import making
from tests.openstack.nova.support import public_key, settled

pytestmark = pytest.mark.usefixtures("clock")


async def refusal(call):
    with pytest.raises(Rejected) as caught:
        await call
    return caught.value.fault.status


async def test_a_servers_states(session):
    name, image = "web (1).é", await IMAGES.find(session, "tiny")
    body = {"name": name, "flavorRef": "1", "imageRef": image, "metadata": {"k": "v"}}
    assert await refusal(SERVERS.create(session, body | {"tags": ["a"]})) == 400
    assert await refusal(SERVERS.create(session, body, version="2.52")) == 400  # no networks
    async with making(session) as make:
        id = (made := await make(SERVERS, **body))["id"]
        assert "status" not in made
        with pytest.raises(Busy):
            await act(session, id, "resize", {"flavorRef": "2"})
        [found] = await SERVERS.named(session, name)
        assert (found["id"], found["metadata"]) == (id, {"k": "v"})
        assert await SERVERS.named(session, "web") == []

        live = await settled(session, SERVERS, id, "ACTIVE")
        assert (live["flavor"]["id"], live["image"]["id"], live["tags"]) == ("1", image, [])
        assert await refusal(act(session, id, "resize", {"flavorRef": "1"})) == 400
        assert await refusal(act(session, id, "resume")) == 409

        data = (await make(VOLUMES, size=1))["id"]
        await settled(session, VOLUMES, data, "available")
        nova, path = session.client(Nova), SERVERS.url(id, "os-volume_attachments")
        bare_device = {"volumeAttachment": {"volumeId": data, "device": "vdb"}}
        assert await refusal(nova.post(path, bare_device)) == 400
        attachment = {"volumeAttachment": {"volumeId": data}}
        assert (await nova.post(path, attachment))["volumeAttachment"]["id"] == data
        assert (await VOLUMES.show(session, data))["status"] != "available"
        [place] = (await settled(session, VOLUMES, data, "in-use"))["attachments"]
        assert place["server_id"] == id
        assert await refusal(nova.post(path, attachment)) == 400
        assert await refusal(VOLUMES.delete(session, data)) == 400
        for action in (
            {"os-extend": {"new_size": 2}},
            {"os-update_readonly_flag": {"readonly": True}},
        ):
            call = session.client(Cinder).post(VOLUMES.url(data, "action"), action)
            assert await refusal(call) == 400

        await SERVERS.delete(session, id)
        await settled(session, SERVERS, id, None)
        assert (await VOLUMES.show(session, data))["status"] == "available"
    await settled(session, VOLUMES, data, None)


async def test_a_volume_is_found_by_its_metadata(session):
    mark = {"stoker": uuid.uuid4().hex}
    async with making(session) as make:
        made = await make(VOLUMES, size=1, metadata=mark)
        assert (made["status"], made["metadata"]) == ("creating", mark)
        [found] = await VOLUMES.list(session, metadata=json.dumps(mark))
        assert found["id"] == made["id"]
        assert await VOLUMES.list(session, metadata=json.dumps({"stoker": "other"})) == []
        live = await settled(session, VOLUMES, made["id"], "available")
        assert await VOLUME_TYPES.find(session, live["volume_type"]) != live["volume_type"]
    await settled(session, VOLUMES, made["id"], None)


async def test_a_key_pairs_name_is_its_id(session):
    body = {"name": f"key {uuid.uuid4().hex}", "public_key": public_key()}
    assert await refusal(KEY_PAIRS.create(session, body | {"public_key": "nonsense"})) == 400
    await KEY_PAIRS.create(session, body)
    try:
        assert await refusal(KEY_PAIRS.create(session, body)) == 409
        assert body["name"] in [each["name"] for each in await KEY_PAIRS.list(session)]
        assert (await KEY_PAIRS.show(session, body["name"]))["public_key"] == body["public_key"]
    finally:
        await KEY_PAIRS.delete(session, body["name"])
    with pytest.raises(NotFound):
        await KEY_PAIRS.find(session, body["name"])


async def test_a_flavor_is_found_by_its_whole_name_or_its_id(session):
    assert await FLAVORS.find(session, "m1.small") == await FLAVORS.find(session, "2") == "2"
    assert (await FLAVORS.show(session, "2"))["swap"] == 0
    with pytest.raises(NotFound):
        await FLAVORS.find(session, "m1")
