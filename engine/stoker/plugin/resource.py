"""The class that a resource type extends."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol, TypedDict, Unpack

from stoker.plugin.session import Session
from stoker.plugin.struct import Struct, dump, schema_of
from stoker.plugin.values import Action, Json, masked_repr


class Attribute(NamedTuple):
    """Something that `get_attr` can read."""

    description: str
    key: str | None = None
    """Its key in what `read` returns, where that is not its name."""
    secret: bool = False
    live: bool = False
    """It changes on its own, so each run that uses it reads it again."""
    deprecated: str | None = None


class Forward(NamedTuple):
    """From `handle_signal`: pass this on, as a signal, to the peer with that reference."""

    to: str
    data: Json

    def __repr__(self) -> str:
        return masked_repr(self, "to", "data")


class Traits(NamedTuple):
    """What holds for a whole type. Set as keywords of the class, and inherited."""

    effect_free: bool = False
    """It changes nothing outside the ledger, so no call of it waits for the disk."""
    touches_host: bool = False
    """It acts on the machine that runs the engine, so a host must turn it on."""
    ignores_properties: bool = False
    """It takes any properties and has every attribute, as null."""
    open_attributes: bool = False
    """Whatever `get_attributes` gives is an attribute, declared or not."""
    schema_version: int = 1
    """Raise it when stored properties or data change their shape, and write `upgrade`."""
    create_grace: float = 5.0
    """Seconds for which an unanswered create may still take effect."""
    replace_failed_update: bool = False
    """After a failed update, make a new object rather than try again in place."""
    replace_always: bool = False
    """Each new goal makes a new object, even if nothing has changed."""
    reference: str | None = None
    """The attribute that `get_resource` gives, in place of the ID."""
    update_policy: type[Struct] | None = None
    """The schema of the definition's `update_policy`."""
    deprecated: str | None = None
    """What to use instead. A template that uses the type gets this as a warning."""
    hidden: bool = False
    """It works, but is left out of listings."""


class _Keywords(TypedDict, total=False):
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


class Peer(NamedTuple):
    """Another resource of the same root stack, as the ledger has it."""

    id: str
    resource: Resource
    data: Mapping[str, Json]
    attributes: Mapping[str, Json]

    def __repr__(self) -> str:
        return masked_repr(self, "id", "data", "attributes")


class Context(Session, Protocol):
    """One resource's place in the ledger."""

    @property
    def action(self) -> Action:
        """The action that this call is a part of."""

    @property
    def id(self) -> str:
        """What `handle_create` returned. Empty until then, so also in the delete of a create
        that saved data and got no further."""

    @property
    def token(self) -> str:
        """Unique to this object, and on disk before `handle_create`. Tag the object with it."""

    @property
    def name(self) -> str:
        """The resource's name in its template."""

    @property
    def path(self) -> str:
        """Its path from the root stack, such as `web/0/server`."""

    @property
    def stack_name(self) -> str:
        """The name of the stack, root or nested, that holds it."""

    @property
    def stack_id(self) -> str:
        """That stack's ID."""

    @property
    def physical_name(self) -> str:
        """A name for an object that was given none. Unique, and the same in every call."""

    @property
    def metadata(self) -> Mapping[str, Json]:
        """The `metadata` of the resource's definition."""

    @property
    def changed(self) -> frozenset[str]:
        """In an update, the template names of the properties that may differ in the world."""

    @property
    def secret(self) -> frozenset[str]:
        """The template names of the properties that hold a secret, or did until this update."""

    @property
    def started(self) -> float:
        """When the action began, as `now()` counts. It outlasts a restart."""

    @property
    def signal_url(self) -> str | None:
        """Where a POST reaches this resource's `handle_signal`; None with no server."""

    @property
    def data(self) -> Mapping[str, Json]:
        """The resource's private data. It is never printed."""

    async def save(self, **values: Json) -> None:
        """Add to the private data, and return once that is on disk. None removes a key."""

    def peer(self, reference: str) -> Peer | None:
        """The resource of this root stack for which `get_resource` gives the reference."""

    def progress(self, message: str) -> None:
        """Say what is being waited for. It shows in `show`, and is an event when it changes."""

    def warn(self, message: str) -> None:
        """Record a warning as an event."""

    def poll_in(self, seconds: float) -> None:
        """From `check_complete`: ask again after this long, in place of the usual back-off.

        A signal to the stack ends the wait early.
        """


class Resource(Struct):
    """A resource type. An instance is its frozen, coerced and translated properties.

    The engine builds a new instance from the ledger for every call, so what must be remembered
    goes to `ctx.save`. Every handler but `handle_create` may be repeated after a crash.

    The plain methods are pure, and a plan calls them. One that reads a property which is not yet
    known stops there, and is asked again when it is.
    """

    traits: ClassVar[Traits] = Traits()
    attributes: ClassVar[Mapping[str, Attribute]] = {}

    def __init_subclass__(cls, **traits: Unpack[_Keywords]) -> None:
        super().__init_subclass__()
        cls.traits = cls.traits._replace(**traits)

    @classmethod
    def implements(cls, method: str) -> bool:
        """Whether the type has its own version of an optional method."""
        return getattr(cls, method) is not getattr(Resource, method)

    # The life cycle

    async def handle_create(self, ctx: Context) -> str | None:
        """Ask for the object, and return its ID; None lets the engine make one up.

        Make one change to the world here. Further steps belong in `check_complete`.
        """
        return None

    async def handle_update(self, ctx: Context, old: Any) -> None:
        """Ask for the changes from `old`, an instance of the same class, or to `ctx.metadata`."""

    async def handle_delete(self, ctx: Context) -> None:
        """Ask for the object's deletion. `NotFound` means that it is gone."""

    async def check_complete(self, ctx: Context) -> bool:
        """Whether `ctx.action` has ended. Asked at once, then less and less often."""
        return True

    async def find_created(self, ctx: Context) -> str | None:
        """The ID of the object that carries `ctx.token`, after a create that got no answer.

        Without this method such a resource is in doubt, until a person settles it.
        """
        return None

    # Reading

    async def read(self, ctx: Context) -> Json:
        """The object as a map, for attributes, drift and import. Raises `NotFound` if gone."""
        return {}

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        """The value of each attribute. They are stored when an action completes.

        A live one that is costly may be left out unless `ctx.action` is `CHECK`; it is then read
        only if something uses it.
        """
        if not self.attributes:
            return {}
        known = self.predict()
        live = {} if known.keys() >= self.attributes.keys() else await self.read(ctx)
        return {name: live.get(each.key or name) for name, each in self.attributes.items()} | {
            **known
        }

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        """The properties as they are in the world, by template name, as far as can be told.

        By default: those that are set, and that `read` gives under the same name.
        """
        live, own = await self.read(ctx), dump(self)
        names = schema_of(type(self)).properties
        return {name: live[name] for name in names if name in live and own.get(name) is not None}

    # Optional actions

    async def handle_import(self, ctx: Context) -> None:
        """Take over the existing object `ctx.id`, saving what a create would have saved.

        When a stack is adopted from Heat, `ctx.data` starts as Heat's data for the resource.
        """

    async def handle_release(self, ctx: Context) -> None:
        """Give up what `holds` names, and live on. Without this method, the object is deleted."""

    async def handle_reclaim(self, ctx: Context) -> None:
        """Take back what `handle_release` gave up. Without this method, a rollback makes anew."""

    async def handle_snapshot(self, ctx: Context) -> None:
        """Ask for a copy that outlives the object. It makes `deletion_policy: Snapshot` valid."""

    async def handle_suspend(self, ctx: Context) -> None:
        """Ask for the object to pause."""

    async def handle_resume(self, ctx: Context) -> None:
        """Ask for the object to run again."""

    async def handle_signal(self, ctx: Context, data: Json) -> Forward | None:
        """Take a message from outside, perhaps while another action is being polled."""
        return None

    async def preflight(self, ctx: Session) -> None:
        """In a plan, before a create: raise `Refused` if it is bound to fail. Change nothing."""

    async def get_scope(self, ctx: Session) -> str:
        """Where this run's clients would look for the object, such as cloud, region and project.

        A row is touched only in the scope of its create: elsewhere a 404 would pass for success.
        """
        return ""

    # Pure

    def validate(self) -> None:
        """Raise `Invalid` where the properties do not fit together."""

    def needs_replacement(self, old: Any) -> str | None:
        """Why a change that the schema allows in place needs a new object after all."""
        return None

    def revise_changes(
        self, old: Any, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> Iterable[str]:
        """The properties to treat as changed. By default, those whose values differ from `old`'s.

        Leave out one whose two values mean the same. Add one that keeps its value but has become
        secret, if the object must then be guarded better.
        """
        return changed

    def predict(self) -> Mapping[str, Json]:
        """The attributes that follow from the properties alone. They make plans more exact."""
        return {}

    def holds(self) -> Iterable[str]:
        """Keys for what no two objects can have at once, such as `file:/etc/motd`.

        Before a create, an object on its way out that holds one of them is released.
        """
        return ()

    def can_release(self) -> bool:
        """Whether `handle_release` could give up all that it holds. If not, it is deleted."""
        return True

    def provides(self) -> Iterable[str]:
        """Keys that the `needs` of other resources in the same template may name."""
        return ()

    def needs(self) -> Iterable[str]:
        """Keys whose providers come before this resource, and are deleted after it.

        Here and in `provides`, names are not yet resolved, and a `get_resource` gives text that
        stands for that resource.
        """
        return ()

    def completes(self) -> Iterable[str]:
        """References to what is not whole without it, as a network is not without its subnets.

        A nested stack's `needs` cannot be told from outside, so one that uses any of these, in the
        same template, comes after this resource.
        """
        return ()

    def time_limit(self, action: Action) -> float | None:
        """Seconds that an action may take; None leaves it to the engine."""
        return None

    @classmethod
    def upgrade(
        cls, version: int, properties: dict[str, Json], data: dict[str, Json]
    ) -> tuple[dict[str, Json], dict[str, Json]]:
        """Bring what was stored under schema `version` to the next version."""
        return properties, data
