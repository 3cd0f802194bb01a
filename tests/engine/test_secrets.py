import base64
import hashlib
import logging
import zlib

import pytest

from stoker import InvalidInput, plain
from stoker.converge.runtime.secrets import redact
from stoker.plugin import Attribute, Child, Forward, Member, Nested, Resource, Struct, prop
from tests.engine.support import attr, hot, of, ref, thing, value
from tests.simulation.cloud import Thing

SECRET = "hunter2-é'x"
HIDDEN = {"password": {"type": "string", "hidden": True}}
URL = {"str_replace": {"template": "db://u:P@host", "params": {"P": {"get_param": "word"}}}}


def request(*constraints, **resources):
    """The secret reaches a nested stack, whose parameter is not hidden, by way of a resource."""
    word = {"word": {"type": "string", "constraints": list(constraints)}}
    inner = hot({"url": URL}, word, t=thing({"metadata": {"url": URL}}, note=URL), **resources)
    root = hot(
        {"url": attr("inner", "url")},
        HIDDEN,
        v=value({"get_param": "password"}),
        inner=of("inner.yaml", word=attr("v", "value")),
        user=thing(note=attr("inner", "url")),
        g=of("OS::Heat::ResourceGroup", resource_def=thing(note={"get_param": "password"})),
    )
    return {"template": root, "files": {"inner.yaml": inner}, "parameters": {"password": SECRET}}


async def all_that_is_shown(lab):
    engine = lab.engine
    nested = [each.path for each in await engine.resources("s") if each.nested]
    stacks = [await engine.stack("s", path) for path in ("", *nested)]
    shown = [each._replace(outputs={}) for each in stacks]
    shown += [await lab.events(), await engine.resources("s"), await engine.history("s")]
    return repr(plain([*shown, *[await engine.definition("s", path) for path in ("", *nested)]]))


async def test_a_secret_reaches_handlers_and_outputs_and_nothing_else(lab, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    plans = [await lab.plan(**request())]
    assert await lab.apply(**request()) == {"url": f"db://u:{SECRET}@host"}
    assert (await lab.engine.stack("s")).outputs["url"].secret
    assert (await lab.fields("g/0"))["note"] == SECRET

    async def leak(self, ctx, *_):
        ctx.warn(f"trying {self.note}")
        raise ValueError(f"bad: {self.note!r}, or was it {SECRET}?")

    monkeypatch.setattr(Thing, "handle_update", leak)
    monkeypatch.setattr(Thing, "handle_delete", leak)
    changed = request() | {"parameters": {"password": f"{SECRET}2"}}
    plans.append(await lab.plan(**changed))
    assert "ValueError: bad: " in (await lab.attempt(**changed)).reason
    diff = await lab.engine.diff("s")
    await (await lab.engine.delete("s")).wait()
    shown = await all_that_is_shown(lab) + repr([each.to_json() for each in plans]) + repr(diff)
    assert "******" in shown and "Traceback" in caplog.text
    assert "hunter2" not in shown + caplog.text


@pytest.mark.parametrize(
    "constraint",
    [{"length": {"max": 3}}, {"allowed_values": ["a"]}, {"custom_constraint": "ip_addr"}],
)
async def test_a_constraint_that_fails_does_not_quote_a_secret(lab, constraint):
    plan = await lab.plan(**request(constraint))
    assert "will fail" in plan.warnings[0].message
    result = await lab.attempt(**request(constraint))
    assert [each.path for each in result.failures] == ["inner"]
    assert "hunter2" not in await all_that_is_shown(lab) + repr(plan.to_json())


async def test_a_refusal_does_not_quote_a_secret(lab):
    template = hot(None, HIDDEN, t=thing(size={"get_param": "password"}))
    with pytest.raises(InvalidInput) as refusal:
        await lab.apply(template, parameters={"password": SECRET})
    assert "properties.size" in str(refusal.value) and "hunter2" not in str(refusal.value)


async def test_a_generated_secret_stays_secret_downstream(lab):
    await lab.apply(hot(key=of("OS::Heat::RandomString"), t=thing(note={"get_resource": "key"})))
    note = (await lab.fields("t"))["note"]
    assert len(note) == 32
    assert note not in repr([await lab.engine.resources("s"), await lab.events()])


def test_a_short_secret_is_masked_only_as_a_whole_word():
    assert redact("pin 12 of 3129", ["12"]) == "pin ****** of 3129"
    assert redact("GET /?p=a+b%26c", [{"k": "a b&c"}]) == "GET /?p=******"


def test_a_value_that_overlaps_a_secret_does_not_uncover_it():
    assert redact("for admins3cret, admin", {"a": "admins", "b": "s3cret"}) == "for ******, admin"


async def test_a_secret_that_goes_round_a_group_leaves_its_members_readable(lab):
    member = hot(None, HIDDEN | {"n": {"type": "number"}}, t=thing(note={"get_param": "password"}))
    await lab.apply(
        hot(g=of("OS::Heat::ResourceGroup", resource_def=of("member.yaml", n=7))),
        files={"member.yaml": member},
        environments=[{"parameter_defaults": {"password": SECRET}}],
    )
    assert (await lab.fields("g/0/t"))["note"] == SECRET
    assert (await lab.engine.stack("s", "g/0")).parameters["n"] == "7"
    assert "hunter2" not in await all_that_is_shown(lab)


async def test_a_secret_that_a_handler_reads_from_a_peer_stays_secret(lab):
    config = of("OS::Heat::SoftwareConfig", config={"get_param": "password"})
    mime = of("OS::Heat::MultipartMime", parts=[{"config": {"get_resource": "config"}}])
    resources = {"config": config, "mime": mime, "t": thing(note=attr("mime", "config"))}
    parameters = {"password": "hunter2"}
    await lab.apply(hot(None, HIDDEN, **resources), parameters=parameters)
    assert "hunter2" in (await lab.fields("t"))["note"]
    plan = await lab.plan(hot(None, HIDDEN, **resources, u=resources["t"]), parameters=parameters)
    assert "hunter2" not in await all_that_is_shown(lab) + repr(plan.to_json())


async def test_members_that_are_made_from_a_secret_peer_are_secret(lab):
    class Clones(Nested):
        model: str = prop("A peer to copy.")

        def child(self, before):
            return Child(
                {"0": Member("Sim::Thing", {"note": before.peer(self.model).resource.note})}
            )

    lab.catalog.add_type("Sim::Clones", Clones)
    model, clones = (
        thing(note={"get_param": "password"}),
        of("Sim::Clones", model={"get_resource": "m"}),
    )
    await lab.apply(hot(None, HIDDEN, m=model, c=clones), parameters={"password": SECRET})
    assert (await lab.fields("c/0"))["note"] == SECRET
    assert "hunter2" not in repr(await lab.engine.resources("s"))


async def test_views_and_their_reprs_mask_a_secret_output(lab):
    goal = hot({"pw": {"get_param": "pw"}}, {"pw": {"type": "string", "hidden": True}})
    goal["resources"] = {"db": thing(note={"get_param": "pw"})}
    await lab.apply(goal, parameters={"pw": "hunter2"})
    engine = lab.engine
    assert "hunter2" not in str(plain([await engine.stack("s"), await engine.stacks()]))
    asked = [
        await engine.outputs("s"),
        await engine.resources("s", reveal=True),
    ]
    assert all("hunter2" in str(plain(each)) for each in asked)
    assert "hunter2" not in repr([asked, await engine.stack("s")])


async def test_a_revisions_id_confirms_no_guess_and_follows_the_content(lab):
    goal = hot(parameters={"pw": {"type": "string", "hidden": True}})
    ids = []
    for password in ("right", "wrong", "right"):
        await lab.apply(goal, parameters={"pw": password})
        ids.append((await lab.engine.stack("s")).revision)
    guess = await lab.engine.plan("another", goal, parameters={"pw": "right"})
    assert ids[0] == ids[2]
    assert len({*ids, guess.revision}) == 3


@pytest.mark.parametrize("written", [{"get_file": "key"}, "literal-{}"])
async def test_a_diff_masks_what_is_written_into_a_hidden_parameter(lab, written):
    inner = hot(parameters={"pw": {"type": "string", "hidden": True}})
    for age in ("old", "new"):
        pw = written if isinstance(written, dict) else written.format(age)
        files = {"inner.yaml": inner, "key": f"k\n{age}\n", "plain": f"plain {age}"}
        await lab.apply(hot(n=of("inner.yaml", pw=pw)), files=files)
    files = (await lab.engine.diff("s")).files
    assert "+plain new" in files["plain"]
    assert "literal" not in str(files)
    assert ("+new" in files["key"]) == isinstance(written, str)


class Blob(Resource):
    """An object that is known by its hash, as in a store of content."""

    text: str = prop("What it holds.")
    label: str = prop("What it is called.", default="plain")

    attributes = {name: Attribute(name) for name in ("crc", "title", "etag", "place")}

    def predict(self):
        return {"crc": zlib.crc32(f"salt{self.text}".encode()), "title": self.label.title()}

    async def handle_create(self, ctx):
        return "blob-" + hashlib.sha1(self.text.encode()).hexdigest()

    async def read(self, ctx):
        etag = base64.b64encode(hashlib.md5(self.text.encode()).digest()).decode()
        ctx.warn(f"read {etag}")
        return {"etag": f'"{etag}"', "place": "shelf"}


@pytest.mark.parametrize("hidden", [True, False])
async def test_no_hash_of_a_secret_is_shown(lab, hidden):
    lab.catalog.add_type("Sim::Blob", Blob)
    reads = {"id": ref("b"), **{name: attr("b", name) for name in Blob.attributes}}
    template = hot(
        reads,
        {"password": {"type": "string", "hidden": hidden, "default": SECRET}},
        b=of("Sim::Blob", text={"get_param": "password"}),
        **{name: value(each) for name, each in reads.items()},
    )
    plan, outputs = await lab.plan(template), await lab.apply(template)
    shown = repr([plan.to_json(), await lab.engine.resources("s"), await lab.events()])
    visible = {name for name, each in outputs.items() if str(each).strip('"') in shown}
    assert visible == ({"title", "place"} if hidden else set(reads))


async def test_no_repr_that_a_plugin_can_take_shows_a_secret(lab):
    class Part(Struct):
        word: str = prop("Any text.")

    class Talker(Resource):
        label: str = prop("Not a secret.")
        peer: str = prop("Another resource.")
        part: Part = prop("Holds a secret.", update_allowed=True)

        async def handle_update(self, ctx, old):
            forward, member = Forward("", self.part.word), Member("", {"a": self.part.word})
            seen.extend(map(repr, (self, self.part, old, ctx.peer(self.peer), forward, member)))

    seen, word = [], {"get_param": "password"}
    lab.catalog.add_type("Sim::Talker", Talker)
    talker = of("Sim::Talker", label="open", peer=ref("v"), part={"word": word})
    for password in (SECRET, f"{SECRET}2"):
        await lab.apply(
            hot(None, HIDDEN, v=value(word), t=talker), parameters={"password": password}
        )
    assert "label='open'" in seen[0] and "hunter2" not in repr(seen)
