"""A fake of plain REST collections. A service lists its `Kind`s, and overrides what is odd."""

import copy
import re
import uuid
from dataclasses import dataclass, field
from functools import partial

from tests.openstack.fake.background import later
from tests.openstack.fake.service import FakeService, HttpError, compile_path

REQUIRED = object()
"""In place of a default, for a field that a create must give."""


@dataclass(eq=False)
class Kind:
    """One collection, as its service treats it."""

    path: str
    """Such as `/zones`, or `/zones/{}/recordsets` with a `parent`."""
    key: str | None
    """What one object is wrapped in."""
    fields: dict
    """Each field that a request may give, with its default."""
    plural: str = ""
    """What a list is wrapped in; by default the path's last step."""
    id_key: str = "id"
    parent: str = ""
    """The field that holds the ID in its path. It is deleted with its parent."""
    fixed: tuple = ()
    """The fields that an update may not give."""
    unique: tuple = ()
    """The fields in which no two objects may all agree."""
    refers: dict = field(default_factory=dict)
    """For a field, the path of the kind whose IDs it holds. Those then cannot be deleted."""
    computed: dict = field(default_factory=dict)
    """The fields that the service adds."""
    states: tuple = ()
    """Its `status` in the second after a write, and from then on."""
    admin: bool = False
    """Only an admin may write."""
    public: bool = False
    """Every project may read."""
    update_method: str = "PUT"


class GenericFake(FakeService):
    """Creates, lists, shows, updates and deletes. A `route` of the same path takes precedence."""

    kinds = ()
    status_key = "status"

    def __init__(self, cloud):
        super().__init__(cloud)
        self.stored = {kind.path: {} for kind in self.kinds}
        """The objects by their kind's path, and then by ID."""
        self.given = set()
        """The IDs of the objects that the cloud has from the start."""
        for kind in self.kinds:
            one = f"{kind.path}/{{}}"
            self._routes += [
                (method, compile_path(path), partial(serve, kind))
                for method, path, serve in (
                    ("POST", kind.path, self.create_one),
                    ("GET", kind.path, self.list_all),
                    ("GET", f"{kind.path}/detail", self.list_all),
                    ("GET", one, self.show_one),
                    (kind.update_method, one, self.update_one),
                    ("DELETE", one, self.delete_one),
                )
            ]

    def check_write(self, kind, call, wanted, before):
        """Refuse or amend an object that is about to be stored. `before` is None in a create."""

    def present(self, kind, found):
        """Return an object as replies show it."""
        return copy.deepcopy(found)

    def lookup(self, path, id):
        """Return the object that a field refers to, or raise 404."""
        if id not in self.stored[path]:
            noun = re.sub(r"\W", "", path.rpartition("/")[2].title())
            raise HttpError(404, f"{noun} has no {id}.", f"{noun}NotFound")
        return self.stored[path][id]

    def users_of(self, id):
        """Return the objects that refer to an ID."""
        return [
            each
            for kind in self.kinds
            for each in self.stored[kind.path].values()
            if any(id in _as_list(each[name]) for name in kind.refers)
        ]

    def leftovers(self):
        made = ((path, id) for path, ids in self.stored.items() for id in ids)
        return super().leftovers() + [f"{path}/{id}" for path, id in made if id not in self.given]

    def create_one(self, kind, call, *parent):
        made = {kind.id_key: str(uuid.uuid4()), "project_id": call.project}
        if parent:
            made[kind.parent] = self._parent(kind, call, *parent)
        made |= {name: _copied(each) for name, each in (kind.computed | kind.fields).items()}
        return 201, self._write(kind, call, made, None)

    def list_all(self, kind, call, *parent):
        within = {kind.parent: self._parent(kind, call, *parent)} if parent else {}
        items = [
            self.present(kind, each)
            for each in self.stored[kind.path].values()
            if _sees(kind, call, each) and within.items() <= each.items()
            if all(str(each[key]) in call.query.get_list(key) for key in call.query if key in each)
        ]
        plural = kind.plural or kind.path.rpartition("/")[2].replace("-", "_")
        return self.page(call, plural, items, kind.id_key)

    def show_one(self, kind, call, *ids):
        return self._wrapped(kind, self.visible(kind, call, *ids))

    def update_one(self, kind, call, *ids):
        found = self.visible(kind, call, *ids)
        return self._write(kind, call, copy.deepcopy(found), found)

    def delete_one(self, kind, call, *ids):
        id = self.visible(kind, call, *ids)[kind.id_key]
        _require_admin(kind, call)
        if self.users_of(id):
            raise HttpError(409, f"{id} is in use.", "InUse")
        self.discard(kind.path, id)

    def discard(self, path, id):
        """Delete an object and those under it, with no checks."""
        del self.stored[path][id]
        for kind in self.kinds:
            if kind.path.rpartition("/{}/")[0] == path:
                for each in [*self.stored[kind.path].values()]:
                    if each[kind.parent] == id:
                        self.discard(kind.path, each[kind.id_key])

    def visible(self, kind, call, *ids):
        """Return the object of a path's IDs, or raise 404."""
        if ids[:-1]:
            self._parent(kind, call, ids[0])
        found = self.lookup(kind.path, ids[-1])
        if not _sees(kind, call, found) or (ids[:-1] and found[kind.parent] != ids[0]):
            raise HttpError(404, f"There is no {ids[-1]}.", "ObjectNotFound")
        return found

    def _parent(self, kind, call, id):
        self.lookup(kind.path.rpartition("/{}/")[0], id)
        return id

    def _write(self, kind, call, wanted, before):
        _require_admin(kind, call)
        given = call.body[kind.key] if kind.key else call.body
        for name in given:
            if name not in kind.fields or (before and name in kind.fixed):
                raise HttpError(400, f"The field {name} cannot be set.", "BadRequest")
        wanted |= given
        for name in (name for name, each in wanted.items() if each is REQUIRED):
            raise HttpError(400, f"The field {name} is required.", "BadRequest")
        for name, path in kind.refers.items():
            for id in _as_list(given.get(name)):
                self.lookup(path, id)
        self.check_write(kind, call, wanted, before)
        for other in self.stored[kind.path].values() if kind.unique else ():
            if other is not before and all(other[name] == wanted[name] for name in kind.unique):
                raise HttpError(409, f"It is a duplicate of {other[kind.id_key]}.", "Duplicate")
        if kind.states:
            wanted[self.status_key] = kind.states[0]
            later(1, wanted.update, {self.status_key: kind.states[1]})
        self.stored[kind.path][wanted[kind.id_key]] = wanted
        return self._wrapped(kind, wanted)

    def _wrapped(self, kind, found):
        return {kind.key: self.present(kind, found)} if kind.key else self.present(kind, found)


def from_patch(call):
    """Return a call whose body is a JSON patch as one that gives the new fields."""
    return call._replace(body={each["path"][1:]: each["value"] for each in call.body})


def _copied(default):
    return default if default is REQUIRED else copy.deepcopy(default)


def _as_list(value):
    return value if isinstance(value, list) else [value] if value else []


def _sees(kind, call, found):
    return kind.public or call.is_admin or found["project_id"] == call.project


def _require_admin(kind, call):
    if kind.admin and not call.is_admin:
        raise HttpError(403, "The policy does not allow this.", "PolicyNotAuthorized")
