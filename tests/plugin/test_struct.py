import copy

import pytest

from stoker.plugin import UNKNOWN, NotYetKnown, Resource, dump, prop
from stoker.plugin.struct import build, dump_given, schema_of
from tests.plugin.samples import Login, Port, Server


def test_constructor_fills_defaults_and_remembers_what_was_passed():
    server = Server(image="x", size=1, ports=[Port(network="n", kind="direct")])
    assert server.labels == {}
    assert dump_given(server) == {
        "image": "x",
        "size": 1,
        "ports": [{"network": "n", "class": "direct"}],
    }
    assert dump(server)["ports"] == [
        {"addresses": [], "network": "n", "class": "direct", "mtu": 1500}
    ]
    assert build(Server, dump(server)) == server == copy.deepcopy(server)
    assert server != Server(image="y")


def test_constructor_names_its_mistakes():
    with pytest.raises(TypeError, match="needs image"):
        Server()
    with pytest.raises(TypeError, match="no property colour"):
        Server(image="x", colour=1)


def test_frozen():
    server = Server(image="x")
    with pytest.raises(AttributeError, match="frozen"):
        server.size = 2
    with pytest.raises(AttributeError, match="frozen"):
        del server.size


def test_nothing_is_shared():
    Server(image="x").groups.append("oops")
    stored = {"extra": {"a": []}, "labels": {}}
    server = build(Server, stored)
    server.extra["a"].append(1)
    server.labels["a"] = "b"
    assert server.groups == []
    assert stored == {"extra": {"a": []}, "labels": {}}


def test_repr_masks_secrets():
    login = Login(password="hunter22")
    assert repr(login) == "Login(user='root', password=******)"
    assert "hunter22" not in repr(Server(image="x", login=login))


def test_schema_sets():
    schema = schema_of(Server)
    assert (schema.updatable, schema.immutable, schema.secret) == ({"size"}, {"zone"}, {"login"})


def test_unknown_values_cannot_be_read():
    server = build(
        Server,
        {
            "image": UNKNOWN,
            "labels": {"a": UNKNOWN},
            "ports": [{"network": UNKNOWN, "mtu": 99}],
            "extra": {"a": [UNKNOWN]},
        },
    )
    assert (server.ports[0].mtu, server.extra) == (99, {"a": [UNKNOWN]})
    for read in (
        lambda: server.image,
        lambda: server.labels,
        lambda: server.ports[0].network,
        lambda: server.ports == [Port(network="n", mtu=99)],
        lambda: build(Server, {"extra": UNKNOWN}).extra,
        lambda: build(Server, {"ports": [UNKNOWN]}).ports,
    ):
        with pytest.raises(NotYetKnown):
            read()
    assert dump(server)["image"] is UNKNOWN


def test_build_takes_stored_values_of_any_shape():
    server = build(Server, {"ports": [3, None], "login": ["x"], "size": "big", "gone": 1})
    assert (server.image, server.ports, server.login, server.size) == (
        None,
        [3, None],
        ["x"],
        "big",
    )
    assert "gone" not in dump(server)


def test_a_subclass_inherits_and_overrides():
    schema_of(Server)

    class Big(Server):
        size = prop("Cores.", default=8)
        gpus: int = prop("Cards.", default=1)

    assert (Big(image="x").size, Big(image="x").gpus, Server(image="x").size) == (8, 1, 1)


def test_a_property_may_be_named_rules_or_after_a_builtin():
    class Firewall(Resource):
        rules: "list[str]" = prop("Rules.", default=[])
        list: "list[int]" = prop("Numbers.", default=[1])

    assert dump(Firewall(rules=["a"])) == {"rules": ["a"], "list": [1]}
