"""A share's access rules, which Manila applies in the background."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Final, Literal

from stoker.plugin import Context, Json, ResourceError, Session, Struct, dump, prop
from stoker_openstack import entries, steps
from stoker_openstack.api_values import canonical
from stoker_openstack.apis.manila import SHARES, Manila, act
from stoker_openstack.client import segment

_IPV6: Final = "2.38"
_NEW_LEVEL: Final = "2.88"


class AccessRule(Struct):
    """Lets a client use a share."""

    access_type: Literal["ip", "user", "cert", "cephx"] = prop("How the client is known.")
    access_to: str = prop("Its address, network or name.")
    access_level: Literal["ro", "rw"] = prop("Whether it may write.", default="rw")


def key_of(rule: Json) -> str:
    """What Manila lets only one rule of a share have."""
    kind, client = rule["access_type"], rule["access_to"]
    return f"{kind}:{canonical(client) if kind == 'ip' else client}"


def by_key(rules: Sequence[AccessRule]) -> dict[str, Json]:
    return {key_of(each): each for each in map(dump, rules)}


async def present(session: Session, share: str) -> dict[str, Json]:
    listed = (await act(session, SHARES, share, "access_list"))["access_list"]
    return {key_of(each): each for each in listed}


def as_written(held: Mapping[str, Json], rules: Sequence[AccessRule]) -> list[Json]:
    """Return the rules that are in force, in the template's order and spelling where they agree."""
    wanted = by_key(rules)
    return [
        {name: (wanted.get(key) or held[key])[name] for name in ("access_type", "access_to")}
        | {"access_level": held[key]["access_level"]}
        for key in dict.fromkeys((*wanted, *held))
        if key in held and held[key]["state"] != "error"
    ]


async def converge(ctx: Context, rules: Sequence[AccessRule]) -> bool:
    """Ask for the changes that are due, and return whether none was. Rules are added first."""
    wanted, held = by_key(rules), await present(ctx, ctx.id)
    dropped = entries.dropped(ctx, "access_rules", held, wanted)
    if any(
        held[key]["state"] not in ("active", "error") for key in held.keys() & {*wanted, *dropped}
    ):
        return False
    due = [await _bring(ctx, key, rule, held.get(key)) for key, rule in wanted.items()]
    if any(due):
        return False
    for key in dropped:
        await _deny(ctx, held[key])
    return not dropped


async def _bring(ctx: Context, key: str, rule: Json, live: Json) -> bool:
    """Take the next step towards one rule, and return whether there was one."""
    manila = ctx.client(Manila)
    if live is None:
        is_ipv6 = rule["access_type"] == "ip" and ":" in rule["access_to"]
        await act(ctx, SHARES, ctx.id, "allow_access", rule, version=_IPV6 if is_ipv6 else None)
        await steps.record_requested(ctx, f"allow {key}")
    elif live["state"] == "error":
        if steps.was_requested(ctx, f"allow {key}"):
            raise ResourceError(f"Manila could not give access to {rule['access_to']}")
        await _deny(ctx, live)
    elif live["access_level"] == rule["access_level"]:
        return False
    elif await manila.supports(_NEW_LEVEL):
        body = {"update_access": {"access_level": rule["access_level"]}}
        await manila.put(f"/share-access-rules/{segment(live['id'])}", body, version=_NEW_LEVEL)
    else:
        await _deny(ctx, live)
    return True


async def _deny(ctx: Context, live: Json) -> None:
    if steps.was_requested(ctx, f"deny {live['id']}"):
        raise ResourceError(f"Manila could not take access away from {live['access_to']}")
    await act(ctx, SHARES, ctx.id, "deny_access", {"access_id": live["id"]})
    await steps.record_requested(ctx, f"deny {live['id']}")
