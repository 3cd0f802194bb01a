import sys
from types import SimpleNamespace

import pytest

from stoker.catalog.catalog import Catalog, Unavailable
from stoker.plugin import Deprecated, Resource, hookimpl
from tests.plugin.samples import Server, holder

SERVER = "tests.plugin.samples:Server"


class Local(Resource, touches_host=True, deprecated="use a cloud"):
    pass


def plugin(**answers):
    def hook(answer):
        return hookimpl(lambda: answer)

    return SimpleNamespace(**{f"stoker_{name}": hook(each) for name, each in answers.items()})


def catalog_of(*plugins, **options):
    catalog = Catalog(installed=False, **options)
    for index, each in enumerate(plugins):
        catalog.register(each, f"plugin{index}")
    return catalog


def refusal(catalog, name):
    with pytest.raises(Unavailable) as caught:
        catalog.find(name)
    return f"{caught.value} / {caught.value.hint}"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a distribution on the path, as pip would."""
    before = set(sys.modules)

    def install(name, **modules):
        info = tmp_path / f"{name}-1.2.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[stoker]\n{name} = {next(iter(modules))}\n")
        for module, source in modules.items():
            (tmp_path / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    for name in set(sys.modules) - before:
        if name.startswith("acme"):
            del sys.modules[name]


ACME = """
from stoker.plugin import hookimpl

@hookimpl
def stoker_types():
    return {"Acme::Anvil": "acme_anvil:Anvil", "Acme::Rocket": "acme_rocket:Rocket"}
"""
ANVIL = "from stoker.plugin import Resource\nclass Anvil(Resource): pass"


def test_an_installed_plugin_is_found_and_its_types_imported_on_first_use(install):
    install("acme", acme=ACME, acme_anvil=ANVIL, acme_rocket="raise SystemExit('no fuel')")
    catalog = Catalog()
    assert "acme" not in sys.modules
    assert "Acme::Anvil" in catalog.names()
    assert "acme_anvil" not in sys.modules
    assert catalog.find("Acme::Anvil").provider == "acme"
    assert "failed to load: SystemExit: no fuel" in refusal(catalog, "Acme::Rocket")
    (info,) = (each for each in catalog.plugins() if each.distribution == "acme")
    assert (info.version, info.error, list(info.failures)) == ("1.2", None, ["Acme::Rocket"])
    assert "Acme::Anvil" not in Catalog(installed=False).names()


def test_a_plugin_that_cannot_be_imported_harms_no_other(install):
    install("acme", acme=ACME, acme_anvil=ANVIL)
    install("acmebroken", acmebroken="import acme_sdk")
    catalog = Catalog()
    assert catalog.find("Acme::Anvil").identity == "Acme::Anvil"
    assert "acmebroken, which failed to load: ModuleNotFoundError" in refusal(catalog, "B::Thing")


def test_aliases_share_an_identity():
    types = {"Oldest": Deprecated(SERVER), "Cloud::Server": SERVER, "Alias": SERVER}
    catalog = catalog_of(plugin(types=types))
    assert catalog.find("Alias") == ("Cloud::Server", Server, "plugin0", None)
    assert catalog.find("Oldest").deprecated == 'use "Cloud::Server"'
    assert [catalog.identity(name) for name in ("Oldest", "Other")] == ["Cloud::Server", "Other"]
    assert 'did you mean "Cloud::Server"?' in refusal(catalog, "Cloud::Sever")


def test_a_name_claimed_twice_names_both_plugins():
    catalog = catalog_of(plugin(types={"A": SERVER, "B": Local}), plugin(types={"B": Server}))
    assert "claimed by plugin0 and plugin1" in refusal(catalog, "B")
    catalog.add_type("A", Server)  # the same class is no rival
    assert catalog.find("A").cls is Server


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"api_version": 99, "novelties": {}}, "needs version 99 of the plugin API"),
        ({"function": {}}, 'stoker_function is not a hook (did you mean "stoker_functions"?)'),
        ({"constraints": ["a"]}, "AttributeError"),
    ],
)
def test_an_unusable_plugin_breaks_only_its_own_types(extra, words):
    catalog = catalog_of(
        plugin(types={"A": Local, "B": Local}, **extra), plugin(types={"B": Server})
    )
    assert words in refusal(catalog, "A")
    assert words in catalog.plugins()[0].error
    assert catalog.find("B").cls is Server


def test_a_hook_without_its_decorator_is_reported():
    catalog = catalog_of(SimpleNamespace(stoker_types=dict))
    assert catalog.plugins()[0].error == "stoker_types lacks the decorator @hookimpl"


def test_a_mistake_in_a_class_is_reported_when_it_is_found():
    catalog = catalog_of()
    catalog.add_type("A", holder(int, update_allowed=True))
    assert "Holder has no handle_update" in refusal(catalog, "A")
    assert catalog.usable() == {}


def test_host_types_are_off_until_turned_on():
    offer = plugin(types={"Local": Local})
    assert "turned off" in refusal(catalog_of(offer), "Local")
    assert catalog_of(offer, host_access=True).find("Local").deprecated == "use a cloud"


def test_a_restricted_view_only_narrows():
    types = {"A::One": Server, "A::Two": holder(int), "B::One": holder(str)}
    catalog = catalog_of(plugin(types=types), allow=["A::*"])
    assert catalog.find("A::Two")
    view = catalog.restricted("*::One")
    assert (view.names(), catalog.names()) == (["A::One"], ["A::One", "A::Two"])
    assert "not allowed" in refusal(view, "A::Two")
    assert "not allowed" in refusal(view, "B::One")
    assert "not allowed" in refusal(catalog.restricted([]), "A::One")


def test_constraints_functions_clients_and_sinks():
    import json

    catalog = catalog_of(
        plugin(
            constraints={"small": "math:sqrt"},
            functions={"to_json": "json:dumps", "broken": "json:nothing"},
            clients={"json:JSONDecoder": "json:loads", Server: repr},
            event_sinks=["json:dump", "json:nothing"],
        )
    )
    catalog.add_constraint("truthy", bool)
    catalog.add_function("size", len)
    catalog.add_sink(print)
    assert (catalog.constraint("small")(4), catalog.constraint("truthy")) == (2, bool)
    with pytest.raises(Unavailable, match='unknown constraint "smal"'):
        catalog.constraint("smal")
    assert sorted(catalog.functions) == ["broken", "size", "to_json"]
    assert (catalog.functions["to_json"], catalog.functions.get("other")) == (json.dumps, None)
    with pytest.raises(Unavailable, match="failed to load"):
        catalog.functions["broken"]
    factories = [catalog.client_factory(kind) for kind in (json.JSONDecoder, Server, Local)]
    assert factories == [json.loads, repr, None]
    assert set(catalog.sinks().values()) == {json.dump, print}
    assert set(catalog.plugins()[0].failures) == {"broken", "json:nothing"}
