"""What the types that take signals share."""

from stoker.plugin import Attribute, Context, Invalid, Json


def url_attribute(description: str) -> Attribute:
    """An attribute that holds the signal URL, with which anyone can send a signal."""
    return Attribute(f"{description} Null with no server.", secret=True, live=True)


def fields_of(data: Json) -> dict[str, Json]:
    """A signal's body, which is a map or nothing."""
    if data is not None and not isinstance(data, dict):
        raise Invalid("a signal's data must be a map")
    return data or {}


def check_transport(transport: str) -> None:
    """Refuse the ways of signalling that go through another service."""
    if service := {"TEMP_URL_SIGNAL": "Swift", "ZAQAR_SIGNAL": "Zaqar"}.get(transport):
        raise Invalid(
            f"{transport} is not supported, as it needs {service}",
            "signal_transport",
            hint="use CFN_SIGNAL",
        )


async def drop_credentials(ctx: Context) -> None:
    """In an adoption: Heat's data is a user, its keys and signed URLs, which only Heat honours."""
    await ctx.save(**dict.fromkeys(ctx.data))


async def save_reference(ctx: Context) -> None:
    """For CloudFormation's types, whose reference is their URL: keep the one that they start with.

    Others hold it, so it must not change when a later command has a server, or lacks one.
    """
    await ctx.save(url=ctx.signal_url)


def saved_reference(ctx: Context) -> str:
    return ctx.data.get("url") or ctx.id
