"""Proxy variables mean what they mean to curl and requests."""

import asyncio
import os

import httpx
import pytest

from stoker.plugin import ProxyTransport


async def answering(word):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(word), word))
        writer.close()

    return await asyncio.start_server(answer, "127.0.0.1")


@pytest.mark.parametrize(
    ("variables", "reached"),
    [
        ({"http_proxy": "http://PROXY"}, "proxy"),
        ({"all_proxy": "PROXY", "no_proxy": "10.0.0.0/8"}, "proxy"),
        ({"http_proxy": "http://PROXY", "no_proxy": "localhost, 127.0.0.0/8"}, "service"),
        ({"no_proxy": "fd00::/8,[::1]"}, "service"),
        ({"all_proxy": "socks5://PROXY", "no_proxy": "127.0.0.1"}, "service"),
    ],
)
async def test_where_a_request_goes(monkeypatch, variables, reached):
    async with await answering(b"proxy") as proxy, await answering(b"service") as service:
        through, to = (f"127.0.0.1:{each.sockets[0].getsockname()[1]}" for each in (proxy, service))
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value.replace("PROXY", through))
        async with httpx.AsyncClient(transport=ProxyTransport()) as http:
            assert (await http.get(f"http://{to}")).text == reached
