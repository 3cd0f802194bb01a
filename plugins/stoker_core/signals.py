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
    """Discard the data of an adopted resource: a user, keys and URLs that only Heat accepts."""
    await ctx.save(**dict.fromkeys(ctx.data))


async def save_reference(ctx: Context) -> None:
    """Store the signal URL that a CloudFormation type starts with, which is its reference.

    Other resources hold the reference, so it must not change when a later command is run with or
    without a server.
    """
    await ctx.save(url=ctx.signal_url)


def saved_reference(ctx: Context) -> str:
    return ctx.data.get("url") or ctx.id
