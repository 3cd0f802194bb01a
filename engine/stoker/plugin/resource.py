"""`Resource`, the base class of a resource type, and the `Context` that its handlers are given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, TypedDict, Unpack

from stoker.plugin.session import Session
from stoker.plugin.struct import Struct, dump, schema_of
from stoker.plugin.values import Action, Json, masked_repr
from stoker.plugin.verdict import Verdict


class Attribute(NamedTuple):
    """Declares an attribute, which templates read with `get_attr`."""

    description: str
    key: str | None = None
    """The attribute's key in the result of `read`, if that differs from its name."""
    secret: bool = False
    live: bool = False
    """Whether the value can change on its own. If so, each run that uses it reads it again."""
    deprecated: str | None = None
    reported: bool = False
    """Whether a signal brings the value. It is then secret only if it holds a secret."""
    signal_url: bool = False
    """Whether it holds `ctx.signal_url`. A plan refuses to use it if there is no such URL."""
    example: Json = None
    """For the kit's stand-in: a value of the usual form, or a function from the resource to one."""


class Forward(NamedTuple):
    """Returned by `handle_signal` to send `data`, as a signal, to the resource that `to` names.

    `to` is what `get_resource` gives for that resource.
    """

    to: str
    data: Json

    def __repr__(self) -> str:
        return masked_repr(self, "to", "data")


class Copy(NamedTuple):
    """The resource that holds a copy of an object's data, in a snapshot of its stack."""

    type: str
    properties: Mapping[str, Json]
    restores: str
    """The property of the original that a restore sets to the copy's ID."""


class Traits(NamedTuple):
    """The options of a resource type. They are set as class keywords, and are inherited."""

    effect_free: bool = False
    """The type changes nothing outside the ledger, so its calls need not wait for a commit."""
    touches_host: bool = False
    """The type acts on the machine that runs the engine, so a host must enable it."""
    ignores_properties: bool = False
    """The type accepts any properties, and every attribute of it is null."""
    open_attributes: bool = False
    """Every key that `get_attributes` returns is an attribute, even if it is not declared."""
    schema_version: int = 1
    """Increase it, and write `upgrade`, when stored properties or data change their shape."""
    create_grace: float = 5.0
    """The seconds for which a create that got no answer may still take effect."""
    replace_failed_update: bool = False
    """After a failed update, the engine replaces the object instead of retrying the update."""
    replace_always: bool = False
    """Every new goal replaces the object, even if its definition has not changed."""
    reference: str | None = None
    """The attribute that `get_resource` gives, in place of the ID."""
    update_policy: type[Struct] | None = None
    """The `Struct` that describes the `update_policy` of the resource's definition."""
    deprecated: str | None = None
    """Advice on what to use instead. A template that uses the type gets it as a warning."""
    hidden: bool = False
    """The type works, but is left out of listings."""
    polls: bool = False
    """The object is a machine, whose agent gets its software deployments from its signal URL."""
    reads_stack: bool = False
    """The engine fills its property `outputs` from the root stack that its `stack` names."""
    plans_changes: bool = False
    """Only its `preflight` knows which changes replace the object, so the engine always asks."""
    keeps_state: bool = False
    """The object is known by the data that its handlers save. Its ID is their `id`, if any."""


class _Keywords(TypedDict, total=False):
    """The fields of `Traits`, so that a type checker can check the class keywords."""

    effect_free: bool
    touches_host: bool
    ignores_properties: bool
    open_attributes: bool
    schema_version: int
    create_grace: float
    replace_failed_update: bool
    replace_always: bool
    reference: str | None
    update_policy: type[Struct] | None
    deprecated: str | None
    hidden: bool
    polls: bool
    reads_stack: bool
    plans_changes: bool
    keeps_state: bool


class Peer(NamedTuple):
    """Another resource of the same root stack, as the ledger records it."""

    id: str
    resource: Resource
    data: Mapping[str, Json]
    attributes: Mapping[str, Json]
    leaving: bool = False
    """Whether the object is known by now to be one that the goal removes or replaces."""
    token: str = ""
    """As `Context.token`, so that a `preflight` can tell whether an object bears its mark."""

    def __repr__(self) -> str:
        return masked_repr(self, "id", "data", "attributes")


class Context(Session, Protocol):
    """What a handler is given: its resource's identity and data, and the run's `Session`."""

    @property
    def action(self) -> Action:
        """The action that this call is a part of."""

    @property
    def id(self) -> str:
        """The ID that `handle_create` returned.

        It is empty until then. It is therefore also empty when the engine deletes a resource whose
        create saved data but returned no ID.
        """

    @property
    def token(self) -> str:
        """A token that is unique to this object, and is stored before `handle_create` is called.

        Tag the object with it, so that `find_created` can find the object.
        """

    @property
    def name(self) -> str:
        """The resource's name in its template."""

    @property
    def path(self) -> str:
        """The resource's path from the root stack, such as `web/0/server`."""

    @property
    def stack_name(self) -> str:
        """The name of the stack, root or nested, that contains the resource."""

    @property
    def stack_id(self) -> str:
        """The ID of the stack that contains the resource."""

    @property
    def physical_name(self) -> str:
        """A unique name, for an object that the template does not name. It never changes."""

    @property
    def metadata(self) -> Mapping[str, Json]:
        """The `metadata` of the resource's definition."""

    @property
    def changed(self) -> frozenset[str]:
        """During an update, the template names of the properties that the object may not match."""

    @property
    def restoring(self) -> bool:
        """Whether this update restores a `Copy`, which it must do even if it has done so before."""

    @property
    def secret(self) -> frozenset[str]:
        """The template names of the properties that hold a secret, or did until this update."""

    @property
    def started(self) -> float:
        """The time at which the action began, on the clock of `now()`. It survives a restart."""

    @property
    def signal_url(self) -> str | None:
        """The URL at which a POST calls `handle_signal`. It never changes. None with no server."""

    @property
    def attributes(self) -> Mapping[str, Json]:
        """The attributes as they were last stored. In `handle_import`, any that came with it."""

    @property
    def created(self) -> float:
        """The time at which the resource was created. For a nested stack, when that completed."""

    def index(self, *keys: str) -> None:
        """Set the keys by which a server can find this resource with `Engine.indexed`."""

    async def indexed(self, key: str) -> list[Mapping[str, Json]]:
        """Return the private data of each resource that has a key, in any stack of this tenant."""

    async def server_url(self) -> str | None:
        """Return the URL under which signal URLs are made, or None if there is no server."""

    @property
    def data(self) -> Mapping[str, Json]:
        """The resource's private data. It is never printed."""

    async def save(self, **values: Json) -> None:
        """Add keys to the private data, and return once they are on disk. None removes a key."""

    def peer(self, reference: str) -> Peer | None:
        """Return the resource of this root stack for which `get_resource` gives `reference`."""

    def progress(self, message: str) -> None:
        """Report what the action waits for. `show` prints it, and each change is an event."""

    def warn(self, message: str) -> None:
        """Record a warning as an event."""

    def poll_in(self, seconds: float) -> None:
        """In `check_complete`, set the time until the next poll, in place of the usual back-off.

        A signal to the stack ends the wait early.
        """


class Resource(Struct):
    """The base class of a resource type.

    An instance is frozen, and holds the resource's properties after coercion and translation. The
    engine builds a new instance from the ledger for every call, so keep any state with `ctx.save`.
    After a crash, the engine may repeat any handler except `handle_create`.

    The methods that are not async must be pure, because a plan calls them. If one reads a property
    that is not yet known, the call is abandoned, and is made again once the value is known.
    """

    traits: ClassVar[Traits] = Traits()
    attributes: ClassVar[Mapping[str, Attribute]] = {}

    def __init_subclass__(cls, **traits: Unpack[_Keywords]) -> None:
        super().__init_subclass__()
        cls.traits = cls.traits._replace(**traits)

    @classmethod
    def implements(cls, method: str) -> bool:
        """Return whether the type overrides an optional method."""
        return getattr(cls, method) is not getattr(Resource, method)

    # The life cycle

    async def handle_create(self, ctx: Context) -> str | None:
        """Start creating the object, and return its ID. With None, the engine generates an ID.

        Make only one change here, such as one request. Take further steps in `check_complete`.
        """
        return None

    async def handle_update(self, ctx: Context, old: Any) -> None:
        """Start updating the object to match `self` and `ctx.metadata`.

        `old` is an instance of the same class, with the previous properties.
        """

    async def handle_delete(self, ctx: Context) -> None:
        """Start deleting the object. Raising `NotFound` means that it is already gone."""

    async def check_complete(self, ctx: Context) -> bool:
        """Return whether `ctx.action` has finished. It is polled at once, then with back-off."""
        return True

    async def find_created(self, ctx: Context) -> str | None:
        """Return the ID of the object that is tagged with `ctx.token`, or None if there is none.

        The engine calls this after a create that got no answer. If the type lacks this method, the
        resource stays in doubt until a person says whether the object exists.
        """
        return None

    # Reading

    async def read(self, ctx: Context) -> Json:
        """Return the object as a map, for attributes, drift and import.

        Raise `NotFound` if the object is gone.
        """
        return {}

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        """Return, by ID, what `read` would for each of many objects, in as few requests as it can.

        A check and a refresh use it. An object that is left out is read alone, so absence from a
        listing is never taken for vanishing. No two of the peers have the same ID.
        """
        return {}

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        """Return the value of each attribute. The engine stores them when an action completes.

        A live attribute that is costly to read may be left out unless `ctx.action` is `CHECK`. It
        is then read only when something uses it.
        """
        if not self.attributes:
            return {}
        known = self.predict()
        live = {} if known.keys() >= self.attributes.keys() else await self.read(ctx)
        return {name: live.get(each.key or name) for name, each in self.attributes.items()} | {
            **known
        }

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        """Return the properties that the real object has, by template name, as far as it shows.

        By default, these are the properties that are set and that `read` returns under the same
        name.
        """
        live, own = await self.read(ctx), dump(self)
        names = schema_of(type(self)).properties
        return {name: live[name] for name in names if name in live and own.get(name) is not None}

    # Optional actions

    async def handle_import(self, ctx: Context) -> None:
        """Take over the existing object `ctx.id`, and save the data that a create would have.

        When a stack is adopted from Heat, `ctx.data` starts as Heat's data for the resource.
        """

    async def handle_release(self, ctx: Context) -> None:
        """Free the unique things that `holds` names, without deleting the object.

        If the type lacks this method, the engine deletes the object to free them.
        """

    async def handle_reclaim(self, ctx: Context) -> None:
        """Take back what `handle_release` freed. Without this, a rollback creates a new object."""

    async def handle_snapshot(self, ctx: Context) -> None:
        """Start making a copy that outlives the object, for `deletion_policy: Snapshot`.

        That policy is valid only for a type that has this method.
        """

    async def handle_suspend(self, ctx: Context) -> None:
        """Start suspending the object."""

    async def handle_resume(self, ctx: Context) -> None:
        """Start resuming the suspended object."""

    async def handle_signal(self, ctx: Context, data: Json) -> Forward | None:
        """Handle a message from outside. It may arrive while another action is being polled."""
        return None

    async def preflight(self, ctx: Session, *args: Any, **kwargs: Any) -> Verdict | None:
        """Look at the world before an action, and change nothing. It has two forms.

        `preflight(self, ctx)` is called by a plan before a create. `preflight(self, ctx, proposal)`
        is called by a plan and by its run before each action that a `Proposal` can describe, and
        may return a `Verdict`. Either raises `Refused` if the action is certain to fail.
        """
        return None

    async def get_scope(self, ctx: Session) -> str:
        """Return where this run's clients look for objects, such as cloud, region and project.

        The engine acts on a resource only in the scope in which it was created. In another scope
        the service would answer 404, which a delete would mistake for success.
        """
        return ""

    # Pure

    def validate(self) -> None:
        """Raise `Invalid` if the properties are not consistent with each other."""

    def needs_replacement(self, old: Any) -> str | None:
        """Return the reason to replace the object, or None to update it in place.

        It lets a type make exceptions to `update_allowed`.
        """
        return None

    def revise_changes(
        self, old: Any, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> Iterable[str]:
        """Return the properties to treat as changed. By default, it returns `changed`.

        `changed` names the properties whose values differ from those of `old`. Leave one out if its
        two values mean the same. `newly_secret` names those that have become secret. Add one of
        them if the object then needs an update, such as stricter permissions.
        """
        return changed

    def predict(self) -> Mapping[str, Json]:
        """Return the attributes that follow from the properties alone, for a more exact plan."""
        return {}

    def snapshot_copy(self, id: str) -> Copy | None:
        """Return the resource that copies this object's data for `stoker snapshot`, if it has any.

        Raise `Refused` if a snapshot would lack data that its user expects it to have.
        """
        return None

    def awaits_signal(self) -> bool:
        """Return whether a create or an update waits for a signal from a machine that it names.

        If so, a plan refuses it where the resource would have no signal URL.
        """
        return False

    def deploys_to(self) -> str | None:
        """Return the ID of the machine in whose feed, if that has one, it puts a config.

        A plan refuses it if the feed is in another scope than that of its own `Mailboxes`.
        """
        return None

    def uses_mailboxes(self) -> bool:
        """Return whether it needs no signal URL if the run has `Mailboxes`."""
        return False

    def holds(self) -> Iterable[str]:
        """Return a key for each thing that only one object can have, such as `file:/etc/motd`.

        Before a create or an update, the engine takes each key from the resource that has it.
        """
        return ()

    def may_hold(self) -> Iterable[str]:
        """Return keys as `holds` does, for what two objects may or may not be able to share.

        An action waits for the visit of each object that has one of them. If that object is to go,
        it goes first.
        """
        return ()

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        """Return the changes of properties, by template name, that get it out of another's way.

        `other` needs something that this object holds, or this object stands on `other`, which is
        to go. `own` is this resource as the ledger has it. The engine makes the changes by an
        ordinary update, and later updates to what the template wants. Return an empty map if the
        object is not in the way, and None if only its delete would help.
        """
        return None

    def can_release(self) -> bool:
        """Return whether `handle_release` can free all that `holds` names.

        If it cannot, the engine deletes the object to free those things.
        """
        return True

    def provides(self) -> Iterable[str]:
        """Return the keys that other resources of the same template may list in `needs`."""
        return ()

    def needs(self) -> Iterable[str]:
        """Return the keys that this resource depends on.

        A resource that provides one of them is created before this one, and deleted after it. Here
        and in `provides`, names have not yet been resolved to IDs, and `get_resource` gives a
        placeholder text for its resource.
        """
        return ()

    def completes(self) -> Iterable[str]:
        """Return references to the resources that are not usable without this one.

        For example, a subnet returns its network. The engine cannot see the `needs` inside a nested
        stack, so a nested stack of the same template that uses such a resource waits for this one
        too.
        """
        return ()

    def time_limit(self, action: Action) -> float | None:
        """Return the seconds that an action may take, or None for the engine's default."""
        return None

    @classmethod
    def upgrade(
        cls, version: int, properties: dict[str, Json], data: dict[str, Json]
    ) -> tuple[dict[str, Json], dict[str, Json]]:
        """Convert the properties and data that were stored under `version` to the next version."""
        return properties, data
