"""A CA file, against a server on loopback that the test starts."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stoker.plugin import Refused
from stoker_openstack import Cloud


def self_signed():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
        )
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem) + secret


async def refuse(reader, writer):
    await reader.readuntil(b"}}}}")
    writer.write(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n")
    writer.close()


async def test_only_the_named_authority_is_trusted(fake, tmp_path, monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    pem = tmp_path / "server.pem"
    pem.write_bytes(self_signed())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    async with await asyncio.start_server(refuse, "127.0.0.1", ssl=context) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        for options, message in [
            ({}, "cannot trust Keystone .* set cacert"),
            ({"cacert": str(pem)}, "Keystone answered 401"),
            ({"verify": False}, "Keystone answered 401"),
            ({"cacert": str(tmp_path / "absent.pem")}, r"cannot load .*absent\.pem"),
        ]:
            async with Cloud(fake.config(auth_url=url, **options)) as cloud:
                with pytest.raises(Refused, match=message):
                    await cloud.token()
        for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
            with monkeypatch.context() as patched:
                patched.setenv(name, str(pem))
                async with Cloud(fake.config(auth_url=url)) as cloud:
                    with pytest.raises(Refused, match="Keystone answered 401"):
                        await cloud.token()
