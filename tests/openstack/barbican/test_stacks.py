"""Whole templates, judged by what Barbican then holds. These run on the real service too."""

from stoker_openstack.apis.barbican import CONTAINERS, ORDERS, SECRETS, secrets_in
from stoker_openstack.apis.octavia import LISTENERS
from tests.openstack.neutron.test_stacks import NETWORK
from tests.openstack.stacks import template

HOLDERS = """
key:
  type: OS::Barbican::Order
  properties: {type: key, algorithm: aes, bit_length: 256, mode: cbc}
pair: {type: OS::Barbican::Order, properties: {type: asymmetric, algorithm: rsa, bit_length: 2048}}
generic:
  type: OS::Barbican::GenericContainer
  properties:
    secrets:
      - {name: stored, ref: {get_resource: secret}}
      - {name: generated, ref: {get_attr: [key, secret_ref]}}
rsa:
  type: OS::Barbican::RSAContainer
  properties:
    public_key_ref: {get_resource: secret}
    private_key_ref: {get_attr: [key, secret_ref]}
"""
CERTIFICATE = """
certificate:
  type: OS::Barbican::CertificateContainer
  properties: {certificate_ref: {get_resource: secret}}
"""
HTTPS = """
balancer: {type: OS::Octavia::LoadBalancer, properties: {vip_subnet: {get_resource: subnet}}}
listener:
  type: OS::Octavia::Listener
  properties:
    loadbalancer: {get_resource: balancer}
    protocol: TERMINATED_HTTPS
    protocol_port: 443
    default_tls_container_ref: {get_resource: certificate}
"""


def secret(payload):
    return f"secret: {{type: OS::Barbican::Secret, properties: {{payload: {payload}}}}}"


async def test_a_new_payload_replaces_the_secret_and_its_containers(stack, session):
    read = {"payload": ["secret", "decrypted_payload"], "public": ["pair", "public_key"]}
    outputs = await stack.apply(template(secret("one"), HOLDERS, CERTIFICATE, outputs=read))
    assert (outputs["payload"], outputs["public"][:10]) == ("one", "-----BEGIN")
    before = stack.ids
    outputs = await stack.apply(template(secret("two"), HOLDERS, CERTIFICATE, outputs=read))
    assert outputs["payload"] == "two"
    assert {name for name in before if before[name] == stack.ids[name]} == {"key", "pair"}
    await stack.delete()
    assert [await each.list(session) for each in (SECRETS, CONTAINERS, ORDERS)] == [[], [], []]


async def test_an_https_listener_gets_a_renewed_certificate(stack, session):
    await stack.apply(template(NETWORK, secret("old"), CERTIFICATE, HTTPS))
    listener = stack.ids["listener"]
    await stack.apply(template(NETWORK, secret("renewed"), CERTIFICATE, HTTPS))
    [container] = await CONTAINERS.list(session)
    assert secrets_in(container) == {"certificate": stack.ids["secret"]}
    used = (await LISTENERS.show(session, listener))["default_tls_container_ref"]
    assert used == container["container_ref"]


async def test_a_secret_in_someone_elses_container_is_not_replaced(stack, session):
    await stack.apply(template(secret("one")))
    refs = [{"name": "a", "secret_ref": stack.ids["secret"]}]
    theirs = await CONTAINERS.create(session, {"type": "generic", "secret_refs": refs})
    assert theirs["container_ref"] in await stack.refusal(template(secret("two")))
    await CONTAINERS.delete(session, theirs["container_ref"])


async def test_an_order_whose_key_is_gone_fails_a_check(stack, session):
    order = (
        "key: {type: OS::Barbican::Order, properties: {type: key, algorithm: aes, bit_length: 128}}"
    )
    outputs = await stack.apply(template(order, outputs={"ref": ["key", "secret_ref"]}))
    await SECRETS.delete(session, outputs["ref"])
    assert "what it generated is gone" in (await stack.drift())["key"]
