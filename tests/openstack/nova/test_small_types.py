"""Key pairs, flavors, server groups and the constraints. These run on the real services too."""

import uuid

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from stoker import InvalidInput
from stoker_openstack.apis.nova import KEY_PAIRS
from tests.openstack.nova.support import part
from tests.openstack.stacks import template

HALVES = {half: ["key", f"{half}_key"] for half in ("public", "private")}


def key_pair(**properties):
    key = part("key", "OS::Nova::KeyPair", name=f"key-{uuid.uuid4().hex}", **properties)
    return template(key, outputs=HALVES)


async def test_a_key_is_made_when_none_is_given(stack, session):
    loaders = {
        "ssh": serialization.load_ssh_public_key,
        "x509": lambda text: x509.load_pem_x509_certificate(text).public_key(),
    }
    for kind, load in loaders.items():
        got = await stack.apply(key_pair(type=kind, save_private_key=True))
        live = await KEY_PAIRS.show(session, stack.ids["key"])
        assert (live["type"], live["public_key"]) == (kind, got["public"])
        private = serialization.load_pem_private_key(got["private"].encode(), None)
        assert private.public_key() == load(got["public"].encode())
    assert (await stack.apply(key_pair()))["private"] == ""


async def test_constraints(stack):
    known = {"nova.flavor": "m1.tiny", "nova.network": "public", "cinder.vtype": "__DEFAULT__"}
    unknown = "nova.keypair", "nova.server", "cinder.volume", "cinder.snapshot", "cinder.backup"

    def constrained(name, value):
        parameter = {
            "type": "string",
            "default": value,
            "constraints": [{"custom_constraint": name}],
        }
        return template() | {"parameters": {"given": parameter}}

    for name, value in known.items():
        assert not (await stack.plan(constrained(name, value))).warnings
    for name in (*known, *unknown):
        with pytest.raises(InvalidInput, match='has the name or ID "nothing"'):
            await stack.plan(constrained(name, "nothing"))
