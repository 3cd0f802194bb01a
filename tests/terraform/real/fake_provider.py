"""A provider of protocol 6, for what no real one here has or can be made to do.

Its one type, `fake_thing`, has nested attributes and a dynamic one, and fails on demand. It keeps
its objects in the working directory, and logs there what each plan was given.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import msgpack
from grpclib.const import Cardinality, Handler
from grpclib.server import Server

from stoker_terraform.binaries import PLATFORM
from stoker_terraform.process import _Bytes
from stoker_terraform.protobuf import Message, encode

UNKNOWN = msgpack.ExtType(0, b"\0")
REQUIRED, OPTIONAL, COMPUTED = 4, 5, 6


def install(folder):
    program = folder / f"example.test/tests/fake/1.0.0/{PLATFORM}/terraform-provider-fake_v1.0.0"
    program.parent.mkdir(parents=True)
    program.write_text(
        f"#!{sys.executable}\nimport runpy\nrunpy.run_path({__file__!r}, {{}}, '__main__')"
    )
    program.chmod(0o755)


def repeated(number, items):
    return b"".join(encode({number: each}) for each in items)


def attribute(name, kind, *flags):
    typed = {10: kind} if isinstance(kind, bytes) else {2: json.dumps(kind)}
    return encode({1: name, **typed, **dict.fromkeys(flags, True)})


def nested(nesting):
    parts = [attribute("port", "number", OPTIONAL), attribute("serial", "string", COMPUTED)]
    return repeated(1, parts) + encode({3: nesting})


THING = [
    attribute("id", "string", COMPUTED),
    attribute("name", "string", REQUIRED),
    attribute("fail", "string", OPTIONAL),
    attribute("anything", "dynamic", OPTIONAL),
    attribute("one", nested(1), OPTIONAL, COMPUTED),
    attribute("list", nested(2), OPTIONAL),
    attribute("set", nested(3), OPTIONAL),
    attribute("map", nested(4), OPTIONAL),
]


def value(request, number):
    return msgpack.unpackb(request.message(number).data(1))


def answer(state, error="", at=2, more=b""):
    diagnostic = encode({at: encode({1: 1, 2: error})}) if error else b""
    return encode({1: encode({1: msgpack.packb(state)})}) + diagnostic + more


def with_serials(state, serial):
    parts = [
        state["one"],
        *(state["list"] or ()),
        *(state["set"] or ()),
        *(state["map"] or {}).values(),
    ]
    for each in filter(None, parts):
        if each["serial"] in (None, UNKNOWN):
            each["serial"] = serial(each)
    return state


def GetProviderSchema(request):
    thing = encode({1: "fake_thing", 2: encode({2: repeated(2, THING)})})
    return encode({1: encode({2: b""}), 2: thing})


def UpgradeResourceState(request):
    return answer(stored(json.loads(request.message(3).data(1))["id"]))


def stored(id):
    return msgpack.unpackb(Path(id).read_bytes()) if Path(id).exists() else None


def ReadResource(request):
    return answer(stored(value(request, 2)["id"]), more=encode({3: request.data(3)}))


def PlanResourceChange(request):
    prior, proposed, config = (value(request, number) for number in (2, 3, 4))
    with Path("plans.log").open("ab") as log:
        log.write(msgpack.packb([proposed, config]))
    if proposed and not (prior and prior["name"] == proposed["name"]):
        proposed["id"] = UNKNOWN
    planned = proposed and with_serials(proposed, lambda part: UNKNOWN)
    return answer(planned, more=encode({3: request.data(5)}))


def ApplyResourceChange(request):
    prior, planned = value(request, 2), value(request, 3)
    if prior and request.data(5) != b"private":
        return answer(prior, "the private state was lost", 3)
    if planned is None:
        Path(prior["id"]).unlink()
        return answer(None)
    state = with_serials(planned, lambda part: f"s{part['port']}")
    state["id"], fail = f"{state['name']}.thing", state["fail"]
    if fail == "nothing":
        return answer(None, "nothing was made", 3)
    if prior:
        Path(prior["id"]).rename(state["id"])
    real = prior | {"id": state["id"], "name": state["name"]} if prior and fail else state
    Path(state["id"]).write_bytes(msgpack.packb(real))
    if fail == "crash":
        print("panic: on demand", file=sys.stderr, flush=True)
        os._exit(2)
    return answer(state, fail and "it went wrong halfway", 3, encode({2: b"private"}))


class Service:
    def __mapping__(self):
        quiet = "ValidateProviderConfig ConfigureProvider ValidateResourceConfig StopProvider"
        methods = dict.fromkeys(quiet.split(), lambda request: b"")
        methods |= {name: each for name, each in globals().items() if name[1:2].islower()}
        return {
            f"/tfplugin6.Provider/{name}": Handler(
                serving(each), Cardinality.UNARY_UNARY, bytes, bytes
            )
            for name, each in methods.items()
        } | {
            "/plugin.GRPCController/Shutdown": Handler(stop, Cardinality.UNARY_UNARY, bytes, bytes)
        }


def serving(method):
    async def handle(stream):
        await stream.send_message(method(Message(await stream.recv_message())))

    return handle


async def stop(stream):
    os._exit(0)


async def main():
    server, path = Server([Service()], codec=_Bytes()), f"{os.environ['TMPDIR']}/{os.getpid()}"
    await server.start(path=path)
    print(f"1|6|unix|{path}|grpc|", flush=True)
    await server.wait_closed()


if __name__ == "__main__":
    asyncio.run(main())
