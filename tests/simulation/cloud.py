"""A model cloud, and the resource types that live in it."""

import itertools
from dataclasses import dataclass
from typing import Annotated, Self

import anyio

from stoker.plugin import (
    Action,
    Attribute,
    Busy,
    NotFound,
    OutcomeUnknown,
    Refused,
    Resolve,
    Resource,
    ResourceError,
    Verdict,
    is_known,
    prop,
)

GRACE = 3.0
RELEASE = "RELEASE"
ZONES = {"north": "zone-1", "south": "zone-2"}


@dataclass
class Object:
    token: str
    fields: dict
    visible_at: float
    ready_at: float
    broken: bool = False
    gone_at: float | None = None
    host: str | None = None
    """The object on which the cloud has chosen to put it. No template names that."""

    @property
    def uses(self):
        return [*self.fields["uses"], *self.fields["pinned"]]


class Cloud:
    """Refuses to delete what is in use. If `faulty`, it also fails, stalls and loses messages."""

    def __init__(self, random, clock):
        self.random, self.now = random, clock
        self.faulty = False
        self.calls = []
        """Each change that a handler asked for, as (action, path)."""
        self.violations = []
        """Calls that a correct engine never makes, even while the cloud is faulty."""
        self._objects = {}
        self._vanished = set()
        self._numbers = itertools.count()

    @property
    def objects(self):
        now = self.now()
        return {k: o for k, o in self._objects.items() if o.gone_at is None or o.gone_at > now}

    def _fault_occurs(self, probability):
        return self.faulty and self.random.random() < probability

    def _completion_time(self):
        return self.now() + self.random.choice((0, 0, 0.04, 0.3))

    async def request(self, effect, errors=(Busy, Refused, OutcomeUnknown)):
        """The effect happens between two delays, so that a crash can fall on either side of it."""
        if self.random.random() < 0.3:
            await anyio.sleep(100 if self._fault_occurs(0.03) else self.random.random() / 5)
        for error in errors:
            if self._fault_occurs(0.02):
                raise error("the cloud had a bad moment")
        answer = effect()
        if self.random.random() < 0.3:
            await anyio.sleep(self.random.random() / 5)
        if self._fault_occurs(0.04):
            raise self.random.choice((OutcomeUnknown, ConnectionError))("the reply was lost")
        return answer

    def _check(self, fields):
        if fields["zone"] not in ZONES.values():
            self.violations.append(f"a handler was given the name {fields['zone']}, not an ID")
        for each in (*fields["uses"], *fields["pinned"]):
            used = self._objects.get(each)
            if used is None or used.gone_at is not None:
                if each not in self._vanished:
                    self.violations.append(f"{each} was put to use after its delete")
                raise Refused(f"there is no {each}")

    def create(self, token, fields):
        self._check(fields)
        living = self.objects.values()
        if any(each.token == token for each in living):
            self.violations.append(f"one create made two objects: {fields}")
        if fields["key"] and any(each.fields["key"] == fields["key"] for each in living):
            raise Refused(f"the key {fields['key']} is taken")
        visible_at = self.now() + (GRACE * self.random.random() if self._fault_occurs(0.3) else 0)
        name = f"object-{next(self._numbers)}"
        self._objects[name] = Object(
            token, fields, visible_at, self._completion_time(), self._fault_occurs(0.04)
        )
        self._place(self._objects[name])
        return name

    def _place(self, guest):
        if guest.fields.get("role") != "guest":
            guest.host = None
        elif guest.host not in self.objects:
            hosts = (
                k
                for k, o in self.objects.items()
                if o.fields.get("role") == "host" and not o.gone_at
            )
            guest.host = next(hosts, None)

    def standing_on(self, name):
        return [k for k, each in self.objects.items() if name in (*each.uses, each.host)]

    def get(self, name):
        found = self._objects.get(name)
        if found is None or (found.gone_at is not None and found.gone_at <= self.now()):
            raise NotFound(f"there is no {name}")
        return found

    def update(self, name, changes):
        found = self.get(name)
        added = [each for each in changes.get("uses", ()) if each not in found.uses]
        self._check(found.fields | changes | {"uses": added, "pinned": []})
        others = (each for each in self.objects.values() if each is not found)
        if changes.get("key") and any(each.fields["key"] == changes["key"] for each in others):
            raise Refused(f"the key {changes['key']} is taken")
        found.fields, found.ready_at = found.fields | changes, self._completion_time()
        self._place(found)

    def reclaim(self, name, key):
        found = self.get(name)
        if any(each.fields["key"] == key and each is not found for each in self.objects.values()):
            raise Refused(f"the key {key} is taken")
        found.fields["key"] = key

    def delete(self, name):
        found = self.get(name)
        if users := [key for key, each in self.objects.items() if name in each.uses]:
            self.violations.append(f"{name} was deleted while {users[0]} used it")
            raise Refused(f"{name} is in use")
        if self.standing_on(name):  # a guest may land on it at any time, so this is no violation
            raise Refused(f"{name} has a guest")
        if found.gone_at is None:
            found.gone_at = self._completion_time()

    def find(self, token):
        visible = (item for item in self.objects.items() if item[1].visible_at <= self.now())
        return next((name for name, each in visible if each.token == token), None)

    def drift(self):
        """Lose an object, or change one, behind the engine's back."""
        if self.objects:
            name = self.random.choice(sorted(self.objects))
            if self.random.random() < 0.5:
                self._objects[name].fields["size"] = 99
            else:
                self.vanish(name)

    def vanish(self, name):
        self._vanished.add(name)
        del self._objects[name]


async def find_zone(session, name):
    return ZONES.get(name, name)


class Thing(Resource, create_grace=GRACE):
    """An object of the model cloud."""

    size: int = prop("Changes in place.", default=0, update_allowed=True)
    note: str = prop("Changes in place.", default="", update_allowed=True)
    uses: list[str] = prop("IDs; change in place.", default=[], update_allowed=True)
    zone: Annotated[str, Resolve(find_zone)] = prop("A name.", default="north", update_allowed=True)
    shape: int = prop("Needs a new object.", default=0)
    pinned: list[str] = prop("IDs; need a new object.", default=[])
    key: str | None = prop("No two objects have the same.", default=None)
    role: str = prop("A guest is put on some host.", default="", update_allowed=True)

    attributes = {"size": Attribute("Its size.")}

    async def handle_create(self, ctx):
        cloud = ctx.client(Cloud)
        cloud.calls.append((Action.CREATE, ctx.path))
        return await cloud.request(lambda: cloud.create(ctx.token, dict(vars(self))))

    async def handle_update(self, ctx, old: Self):
        cloud = ctx.client(Cloud)
        cloud.calls.append((Action.UPDATE, ctx.path))
        changes = {name: new for name, new in vars(self).items() if new != getattr(old, name)}
        await cloud.request(lambda: cloud.update(ctx.id, changes))

    async def handle_delete(self, ctx):
        cloud = ctx.client(Cloud)
        cloud.calls.append((Action.DELETE, ctx.path))
        await cloud.request(lambda: cloud.delete(ctx.id))

    async def handle_release(self, ctx):
        cloud = ctx.client(Cloud)
        cloud.calls.append((RELEASE, ctx.path))
        await cloud.request(lambda: cloud.get(ctx.id).fields.update(key=None))

    async def check_complete(self, ctx):
        cloud = ctx.client(Cloud)
        found = await cloud.request(lambda: cloud.get(ctx.id))
        if found.broken and ctx.action is Action.CREATE:
            raise ResourceError("it went into an error state")
        return ctx.action is not Action.DELETE and found.ready_at <= ctx.now()

    async def find_created(self, ctx):
        cloud = ctx.client(Cloud)
        return await cloud.request(lambda: cloud.find(ctx.token))

    async def read(self, ctx):
        return dict(ctx.client(Cloud).get(ctx.id).fields)

    def holds(self):
        return [self.key] if self.key else []


class ReclaimingThing(Thing):
    """A `Thing` that can take back a key that it has released."""

    async def handle_reclaim(self, ctx):
        cloud = ctx.client(Cloud)
        await cloud.request(lambda: cloud.reclaim(ctx.id, self.key))


class RigidThing(Thing):
    """A `Thing` that keeps its key until it is deleted, but can let go of what it uses."""

    def can_release(self):
        return False

    def without(self, other, own):
        if other.id in self.pinned or other.id not in self.uses:
            return None
        return {"uses": [each for each in self.uses if each != other.id]}


class WatchfulThing(RigidThing):
    """A `Thing` whose key can move, and that asks the cloud what stands on it."""

    key: str | None = prop("No two objects have the same.", default=None, update_allowed=True)

    def without(self, other, own):
        if self.key and self.key == other.resource.key and other.id not in self.pinned:
            if self.shape != 2:  # one shape must be deleted first
                return {"key": None}
            return None
        if other.id in self.pinned:
            return None
        changes = {"role": ""} if self.role == "guest" else {}
        return changes | (super().without(other, own) or {})

    async def preflight(self, ctx, proposal):
        cloud = ctx.client(Cloud)
        if proposal.action is Action.CREATE:
            return None
        name = proposal.current.id
        await cloud.request(lambda: cloud.get(name), errors=(Busy, OutcomeUnknown))
        if proposal.action is Action.DELETE:
            return Verdict(dependants=cloud.standing_on(name))
        size = proposal.values["size"]
        erases = "its content" if "note" in proposal.changed else ""
        return Verdict(erases=erases, attributes={"size": size} if is_known(size) else {})
