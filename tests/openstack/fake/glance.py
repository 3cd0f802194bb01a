"""Glance: images, their import from a URL, and their members."""

import uuid

from tests.openstack.fake.cloud import FakeIdentity
from tests.openstack.fake.service import FakeService, HttpError, route

PATCH_TYPE = "application/openstack-images-v2.1-json-patch"
_DEFAULTS = {
    "name": None,
    "disk_format": None,
    "container_format": None,
    "visibility": "shared",
    "protected": False,
    "min_disk": 0,
    "min_ram": 0,
    "tags": [],
    "size": None,
    "os_hidden": False,
}
_BUILT_IN = {*_DEFAULTS, "id", "owner", "status"}


class FakeGlance(FakeService):
    """It starts with the public image `tiny`."""

    type = "image"
    prefix = "/v2"

    def __init__(self, cloud):
        super().__init__(cloud)
        self.images = {}
        """By ID."""
        self.members = {}
        """The projects that each image is shared with."""
        self.import_methods = ["glance-direct", "web-download"]
        self.dead_links = set()
        """The URLs from which an import fails."""
        self.downloads = []
        self._importing = {}
        self._deleted, self._given = set(), set()
        self.add_image("tiny")

    def add_image(self, name, **fields):
        """The ID of a new public image, which is no leftover."""
        ready = {"disk_format": "raw", "container_format": "bare", "status": "active", "size": 4096}
        admin = self.cloud[FakeIdentity].project_ids["admin"]
        image = self._add(admin, {"name": name, "visibility": "public"} | ready | fields)
        self._given.add(image["id"])
        return image["id"]

    def leftovers(self):
        return [f"image {id}" for id in self.images if id not in self._given]

    def error_body(self, error):
        return {"message": f"{error.message}<br /><br />\n\n\n", "code": str(error.status)}

    @route("GET", "/info/import")
    def methods(self, call):
        return {"import-methods": {"type": "array", "value": self.import_methods}}

    @route("GET", "/images")
    def list(self, call):
        wanted = {key: value for key, value in call.query.items() if key not in ("marker", "limit")}
        if ":" in wanted.get("name", ""):
            operator, _, wanted["name"] = wanted["name"].partition(":")
            if operator != "eq":
                raise HttpError(400, f"There is no operator {operator}.")
        ids = wanted.pop("id").removeprefix("in:").split(",") if "id" in wanted else self.images
        images = [
            self._advance(each)
            for each in self.images.values()
            if each["id"] in ids
            if self._may_see(call, each) and all(each.get(key) == wanted[key] for key in wanted)
            if each["visibility"] != "community" or each["owner"] == call.project
        ]
        reply = self.page(call, "images", images)
        for link in reply.pop("images_links", ()):
            reply["next"] = link["href"].removeprefix(self.url)
        return reply

    @route("POST", "/images")
    def create(self, call):
        self._check(call, call.body)
        if call.body.get("id") in {*self.images, *self._deleted}:
            raise HttpError(409, f"The ID {call.body['id']} has been used.")
        return 201, self._add(call.project, {"status": "queued"} | call.body)

    @route("GET", "/images/{}")
    def show(self, call, id):
        return self._advance(self._get(call, id))

    @route("PATCH", "/images/{}")
    def patch(self, call, id):
        if call.request.headers["Content-Type"] != PATCH_TYPE:
            raise HttpError(415, "A patch must have Glance's own media type.")
        image = dict(self._own(call, id))
        for step in call.body:
            key = step["path"][1:].replace("~1", "/").replace("~0", "~")
            if step["op"] != "add" and key not in image:
                raise HttpError(409, f"The image has no property {key}.")
            if step["op"] != "remove":
                self._check(call, {key: step["value"]})
                image[key] = step["value"]
            elif key in _BUILT_IN:
                raise HttpError(403, f"The property {key} cannot be removed.")
            else:
                del image[key]
        self.images[id] = image
        return image

    @route("DELETE", "/images/{}")
    def delete(self, call, id):
        if self._own(call, id)["protected"]:
            raise HttpError(403, f"The image {id} is protected.")
        del self.images[id], self.members[id]
        self._deleted.add(id)

    @route("PUT", "/images/{}/file")
    def upload(self, call, id):
        self._queued(call, id).update(status="active", size=len(call.body))

    @route("POST", "/images/{}/import")
    def start_import(self, call, id):
        method = call.body["method"]
        if method["name"] not in self.import_methods:
            raise HttpError(400, f"The import method {method['name']} is not on offer.")
        if "os_glance_import_task" in (image := self._queued(call, id)):
            raise HttpError(409, "The image has a task already.")
        image["os_glance_import_task"] = str(uuid.uuid4())
        self.downloads.append(method["uri"])
        self._importing[id] = self._import(id, method["uri"])
        return 202, None

    @route("POST", "/images/{}/actions/{deactivate|reactivate}")
    def act(self, call, id, action):
        image = self._own(call, id)
        if image["status"] not in ("active", "deactivated"):
            raise HttpError(403, f"An image that is {image['status']} cannot do that.")
        image["status"] = "active" if action == "reactivate" else "deactivated"

    @route("GET", "/images/{}/members")
    def list_members(self, call, id):
        return {"members": [{"member_id": each} for each in self._members(call, id)]}

    @route("POST", "/images/{}/members")
    def add_member(self, call, id):
        members, member = self._members(call, id), call.body["member"]
        if member in members:
            raise HttpError(409, f"{member} is a member already.")
        members.append(member)
        return {"member_id": member, "status": "pending"}

    @route("DELETE", "/images/{}/members/{}")
    def remove_member(self, call, id, member):
        if member not in (members := self._members(call, id)):
            raise HttpError(404, f"{member} is no member.")
        members.remove(member)

    def _add(self, owner, fields):
        image = {**_DEFAULTS, "id": str(uuid.uuid4()), "owner": owner, **fields}
        self.images[image["id"]], self.members[image["id"]] = image, []
        return image

    def _advance(self, image):
        """An import takes a step at each look."""
        next(self._importing.get(image["id"], iter(())), None)
        return image

    def _import(self, id, uri):
        yield  # the task has yet to start
        self.images[id] |= {"status": "importing", "os_glance_failed_import": ""}
        yield
        failed = {"status": "queued", "os_glance_failed_import": "files"}
        self.images[id] |= failed if uri in self.dead_links else {"status": "active", "size": 4096}
        del self.images[id]["os_glance_import_task"]

    def _check(self, call, fields):
        for key, value in fields.items():
            if key not in _BUILT_IN and not isinstance(value, str):
                raise HttpError(400, f"The value of {key} must be text.")
        foreign = fields.get("owner", call.project) != call.project
        if not call.is_admin and (foreign or fields.get("visibility") == "public"):
            raise HttpError(403, "Only an admin may do that.")

    def _may_see(self, call, image):
        is_open = image["visibility"] in ("public", "community")
        return call.is_admin or is_open or image["owner"] == call.project

    def _get(self, call, id):
        if id not in self.images or not self._may_see(call, self.images[id]):
            raise HttpError(404, f"No image found with ID {id}")
        return self.images[id]

    def _own(self, call, id):
        image = self._get(call, id)
        if not call.is_admin and image["owner"] != call.project:
            raise HttpError(403, "The image belongs to another project.")
        return image

    def _queued(self, call, id):
        image = self._own(call, id)
        if image["status"] != "queued":
            raise HttpError(409, f"The image is {image['status']}, and takes no data.")
        return image

    def _members(self, call, id):
        if self._own(call, id)["visibility"] != "shared":
            raise HttpError(403, "Only a shared image has members.")
        return self.members[id]
