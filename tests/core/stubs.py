"""Stubs for the engine's parts, enough to call one resource's handlers by hand."""

import uuid
from contextlib import nullcontext
from types import SimpleNamespace

from stoker.plugin import Action, Before, Existing, Peer
from stoker.plugin.struct import build
from stoker.properties.pipeline import prepare


class Lookups:
    async def resolve(self, key, rule, value):
        return await rule.find(None, value)


async def problems(cls, **written):
    """What the pipeline has against these properties, as one text."""
    prepared = await prepare(cls, written, Lookups())
    return "\n".join(str(each) for each in prepared.problems)


async def make(cls, **written):
    prepared = await prepare(cls, written, Lookups())
    assert not [each for each in prepared.problems if not each.warning]
    return build(cls, prepared.values)


class Context:
    name = path = "it"
    stack_name, stack_id, physical_name = "stack", "stack-id", "stack-it-abc"
    may_use_host_credentials, secret = True, frozenset()

    def __init__(self, *, signal_url=None, peers=None):
        self.action, self.id, self.token = Action.CREATE, "", str(uuid.uuid4())
        self.data, self.metadata, self.changed = {}, {}, frozenset()
        self.signal_url, self.peers = signal_url, peers or {}
        self.attributes, self.keys = {}, ()
        self.time = self.started = self.created = 1000.0
        self.said, self.next_poll = [], None

    def begin(self, action):
        self.action, self.started = action, self.now()
        return self

    def now(self):
        return self.time

    async def save(self, **values):
        self.data = {k: v for k, v in (self.data | values).items() if v is not None}

    async def indexed(self, key):
        return []

    def index(self, *keys):
        self.keys = keys

    def peer(self, reference):
        return self.peers.get(reference)

    def client(self, kind):
        return kind.create(self)

    def lock(self, key):
        return nullcontext()

    def poll_in(self, seconds):
        self.next_poll = seconds

    def warn(self, message):
        self.said.append(message)

    progress = warn


async def created(cls, peers=None, **written):
    """A resource after its create, as others see it."""
    resource, ctx = await make(cls, **written), Context(peers=peers)
    await resource.handle_create(ctx)
    return Peer("id", resource, ctx.data, await resource.get_attributes(ctx))


def before(members=(), data=None, *, broken=(), old=None, policy=None, action=None, **rest):
    existing = {n: Existing(f"id-{n}", f"ref-{n}", n not in broken, 0) for n in members}
    action = action or (Action.UPDATE if data or members else Action.CREATE)
    return Before(action, existing, data or {}, old, policy, **rest)


def after(values, outputs=None):
    """A nested stack whose members have these attributes."""
    members = {
        name: SimpleNamespace(reference=f"ref-{name}", attribute=own.__getitem__)
        for name, own in values.items()
    }
    return SimpleNamespace(
        id="id", arn="arn", members=members, names=[*members], outputs=outputs or {}, data={}
    )
