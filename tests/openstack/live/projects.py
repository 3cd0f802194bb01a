"""Projects of the real cloud that last for one test."""

import os
import uuid
from contextlib import asynccontextmanager
from dataclasses import replace

from stoker_openstack import Cloud, Config
from stoker_openstack.apis import neutron
from stoker_openstack.apis.keystone import Keystone
from tests.openstack.session import BareSession


def admins_project(as_admin=True):
    """A `Cloud` in the admin's own project."""
    return Cloud(Config.load({"username": "admin", "project_name": "admin"}, os.environ))


@asynccontextmanager
async def new_project(as_admin=False):
    """A `Cloud` in a new project, where no other test's objects show."""
    async with admins_project() as admin, Cloud.from_env() as member:
        user, session = admin if as_admin else member, BareSession(admin)
        keystone, user_id = session.client(Keystone), (await user.token()).user_id
        [role] = (await keystone.get("/roles", name="admin" if as_admin else "member"))["roles"]
        made = await keystone.post("/projects", {"project": {"name": f"test-{uuid.uuid4().hex}"}})
        id = made["project"]["id"]
        try:
            await keystone.put(f"/projects/{id}/users/{user_id}/roles/{role['id']}")
            async with Cloud(
                replace(user.config, auth={**user.config.auth, "project_id": id})
            ) as own:
                await neutron.SECURITY_GROUPS.list(BareSession(own))  # which makes the default one
                yield own
        finally:
            for group in await neutron.SECURITY_GROUPS.list(session, project_id=id):
                await neutron.SECURITY_GROUPS.delete(session, group["id"])
            await keystone.delete(f"/projects/{id}")
