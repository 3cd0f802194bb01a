"""The pages under docs/plugins are complete, and their examples run."""

import inspect
import re
import sys
import types
from pathlib import Path

import pytest

import stoker.plugin
import stoker.testing
from stoker import Catalog, InvalidInput
from stoker.plugin import Attribute, Context, Nested, Session, hooks, prop
from stoker.plugin.resource import Traits
from stoker.testing import Change, Kit, Rule, Stored

DOCS = Path(__file__).parents[2] / "docs/plugins"
REFERENCE = "reference.md", "hooks.md"


def text_of(pages):
    return "\n".join((DOCS / page).read_text() for page in pages)


def examples(*pages):
    code = "\n".join(re.findall(r"```python\n(.*?)```", text_of(pages), re.S))
    namespace = {"__name__": pages[0]}
    exec(compile(code, pages[0], "exec"), namespace)
    return types.SimpleNamespace(**namespace)


def unmentioned(pages, names):
    text = text_of(pages)
    code = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text))))
    return {name for name in names if not name.startswith("_")} - code - {"self"}


def test_the_reference_has_the_whole_api():
    names = [
        *stoker.plugin.__all__,
        *dir(Nested),
        *vars(Session),
        *vars(Context),
        *Traits._fields,
        *Attribute._fields,
        *inspect.signature(prop).parameters,
        *(name for name in vars(hooks) if name.startswith("stoker_")),
    ]
    assert unmentioned(REFERENCE, names) == set()


def test_the_contract_has_every_rule_and_option():
    rows = re.findall(r"^\| (\d+) \| (.*?) \|", (DOCS / "contract.md").read_text(), re.M)
    assert [(int(n), text.lower()) for n, text in rows] == [(r, r.statement.lower()) for r in Rule]
    options = (inspect.signature(each).parameters for each in (Kit, Kit.check_contract))
    names = [*stoker.testing.__all__, *(name for each in options for name in each)]
    assert unmentioned(["contract.md"], names) == set()


async def test_the_references_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = examples(*REFERENCE)
    assert list((await page.deploy())["passwords"]) == ["db", "web"]
    async with Kit() as kit:
        assert (await kit.create(page.Firewall(zone="EU"))).properties["zone"] == "eu"
        with pytest.raises(InvalidInput, match="listed twice"):
            await kit.create(page.Firewall(zone="eu", ports=[page.Port(number=1)] * 2))

        with pytest.raises(InvalidInput, match="unknown constraint"):
            await kit.create(page.Host(zone="a.org", label="www", address="::1"))

        router = await kit.create(page.Router())
        written = {"network": "n", "agent": "a", "legacy_mode": True}
        await router.update({"type": "Kit::Router", "properties": written})
        assert router.properties == {"agents": ["a"], "gateway": {"network": "n"}}

        older = [Stored(1, {"gibibytes": 1})]
        no_object = {5: "it makes nothing"}
        with pytest.warns(UserWarning, match="exempt"):
            await kit.check_contract(page.Disk(mebibytes=1024), older=older, exempt=no_object)
        await kit.check_contract(page.Passwords(users=["a"]), page.Passwords(users=["b"]))


async def test_the_references_constraint_and_pure_methods():
    page, catalog = examples(*REFERENCE), Catalog(installed=False)
    catalog.add_type("Acme::Host", page.Host)
    assert 'unknown constraint "acme.domain"' in catalog.plugins()[0].failures["Acme::Host"]
    catalog.register(page, "acme")
    assert not any(each.failures for each in catalog.plugins())
    async with Kit(catalog=catalog) as kit:
        with pytest.raises(InvalidInput, match="must be a domain name"):
            await kit.create(page.Host(zone="org", label="www", address="::1"))
        host = await kit.create(page.Host(zone="a.org", label="www", address="::1"))
        assert host.attributes == {"fqdn": "www.a.org"}
        moved = page.Host(zone="a.org", label="www", address="10.0.0.1")
        assert await host.update(moved) is Change.REPLACED


async def test_the_ported_plugin(monkeypatch):
    queues = {}
    sdk = types.SimpleNamespace(
        NoSuchQueue=KeyError,
        create=lambda name, ttl: queues.update({name: {"ttl": ttl, "href": f"/{name}"}}),
        names=lambda: list(queues),
        set_ttl=lambda name, ttl: queues[name].update(ttl=ttl),
        delete=queues.pop,
        show=lambda name: dict(queues[name]),
    )
    monkeypatch.setitem(sys.modules, "queues_sdk", sdk)
    page = examples("porting.md")
    async with Kit(inventory=sdk.names) as kit:
        await kit.check_contract(page.Queue(), page.Queue(ttl=5))
