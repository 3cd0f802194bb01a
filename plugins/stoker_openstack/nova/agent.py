"""Tells a server's agent, os-collect-config, where to fetch its software deployments.

An agent obeys its boot settings, whichever transport the template names. Its `request` collector
needs only a URL, and so no user in Keystone. The settings are kept in the data, as `agent`.
"""

from __future__ import annotations

from typing import Final

from stoker.plugin import Context, Json

_SETTINGS: Final = "os-collect-config"


async def boot_metadata(ctx: Context) -> dict[str, Json]:
    """Return the resource's metadata, with settings for the agent unless it has its own."""
    metadata = dict(ctx.metadata)
    own = metadata.get(_SETTINGS) or {}
    if not isinstance(own, dict) or "collectors" in own:
        return metadata
    if ctx.signal_url is None:
        ctx.warn("its agent can fetch no deployments, since no server takes signals for this state")
        return metadata
    await ctx.save(agent={"request": {"metadata_url": ctx.signal_url}})
    settings = {**own, "collectors": ["ec2", "request", "local"], **ctx.data["agent"]}
    return {"deployments": [], **metadata, _SETTINGS: settings}


async def adopt(ctx: Context) -> None:
    """Keep the credentials that Heat gave the agent, so that stoker can answer its polls."""
    settings = ctx.metadata.get(_SETTINGS)
    agent, keys = {}, []
    for collector, field, kind in (
        ("cfn", "access_key_id", "access-key"),
        ("heat", "user_id", "user"),
    ):
        own = settings.get(collector) if isinstance(settings, dict) else None
        if isinstance(own, dict) and field in own:
            agent[collector] = {"secret_access_key": own.get("secret_access_key")}
            keys.append(f"heat-{kind}:{own[field]}")
    if agent:
        ctx.index(*keys)
        await ctx.save(agent=agent)


def attribute(ctx: Context) -> Json:
    agent = ctx.data.get("agent", {})
    return agent if "request" in agent else ctx.metadata.get(_SETTINGS, {})
