"""The databases and users of an instance. Those that the template never had are left alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated
from urllib.parse import quote

from stoker.plugin import AllowedPattern, Context, Json, Length, Session, Struct, dump, prop
from stoker_openstack import entries
from stoker_openstack.apis.trove import INSTANCES, Trove

_WORDS = AllowedPattern(
    r"(?a)\w[\w@?#\s]*\w",
    description="must be letters, digits and _, with @?# or spaces only within",
)
_DATABASE = AllowedPattern(
    r"(?a)[\w-][\w@?#\s-]*[\w-]",
    description="must be letters, digits, _ and -, with @?# or spaces only within",
)


class Database(Struct):
    """A database in an instance."""

    name: Annotated[str, Length(max=64), _DATABASE] = prop("Its name.")
    character_set: str = prop("The encoding of its text.", default="utf8")
    collate: str = prop("How its text is compared.", default="utf8_general_ci")


class User(Struct):
    """An account in an instance."""

    name: Annotated[str, Length(max=16), _WORDS] = prop("Its name.")
    password: Annotated[str, _WORDS] = prop("Its password.", secret=True)
    host: str = prop("From where it may log in.", default="%")
    databases: Annotated[list[str], Length(min=1)] = prop("The databases that it may use.")

    def key(self) -> str:
        return f"{self.name}@{self.host}"

    def request(self) -> dict[str, Json]:
        return dump(self) | {"databases": [{"name": name} for name in self.databases]}


async def databases_of(session: Session, instance: str) -> list[str]:
    listed = await session.client(Trove).list(INSTANCES.url(instance, "databases"), "databases", {})
    return [each["name"] for each in listed]


async def users_of(session: Session, instance: str) -> dict[str, list[str]]:
    """Return the databases that each user may use."""
    listed = await session.client(Trove).list(INSTANCES.url(instance, "users"), "users", {})
    return {
        f"{each['name']}@{each.get('host') or '%'}": [one["name"] for one in each["databases"]]
        for each in listed
    }


async def record(ctx: Context, databases: Sequence[Database], users: Sequence[User]) -> None:
    """Note that these are the template's, so that an update may remove them."""
    await entries.record(ctx, "databases", [each.name for each in databases])
    await entries.record(ctx, "users", [each.key() for each in users])
    await entries.record(
        ctx, "grants", [f"{e.key()}/{name}" for e in users for name in e.databases]
    )


async def update(ctx: Context, databases: Sequence[Database], users: Sequence[User]) -> None:
    """Bring both to what is wanted. A database is dropped last, when all else has worked."""
    trove, held = ctx.client(Trove), await databases_of(ctx, ctx.id)
    if new := [dump(each) for each in databases if each.name not in held]:
        # Only what this update makes may be dropped by the one that follows its failure.
        await entries.record(ctx, "databases", [each["name"] for each in new])
        await trove.post(INSTANCES.url(ctx.id, "databases"), {"databases": new})
    if "users" in ctx.changed:
        await _update_users(ctx, users)
    for name in entries.dropped(ctx, "databases", held, (each.name for each in databases)):
        await trove.delete(INSTANCES.url(ctx.id, "databases", name))


async def _update_users(ctx: Context, users: Sequence[User]) -> None:
    trove, held = ctx.client(Trove), await users_of(ctx, ctx.id)
    for user in users:
        if (key := user.key()) not in held:
            await trove.post(INSTANCES.url(ctx.id, "users"), {"users": [user.request()]})
            continue
        if key in ctx.data.get("new_passwords", ()):
            await trove.put(_path(ctx, key), {"user": {"password": user.password}})
        if granted := [{"name": name} for name in user.databases if name not in held[key]]:
            await trove.put(_path(ctx, key, "databases"), {"databases": granted})
        for name in held[key]:
            if name not in user.databases and f"{key}/{name}" in entries.recorded(ctx, "grants"):
                await trove.delete(_path(ctx, key, "databases", name))
    for key in entries.dropped(ctx, "users", held, (each.key() for each in users)):
        await trove.delete(_path(ctx, key))


def _path(ctx: Context, user: str, *steps: str) -> str:
    """Trove decodes a user twice, and takes a plain dot for the start of a format's name."""
    return INSTANCES.url(ctx.id, "users", quote(user, safe="").replace(".", "%2E"), *steps)
