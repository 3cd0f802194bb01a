"""Custom constraints that ask no service. No message quotes the value, which may be a secret."""

import ipaddress
import json
import re
from datetime import UTC, datetime

from stoker.plugin import Invalid, Json

_LONGEST_NAME = 255
_LABEL = r"(?!-)[a-z0-9-]{1,63}(?<!-)"
_MAC = (
    r"[0-9a-f]{1,2}([:-])[0-9a-f]{1,2}(\1[0-9a-f]{1,2}){4}"  # fa:16:3e:00:00:01
    r"|[0-9a-f]{1,4}([:.-])[0-9a-f]{1,4}\3[0-9a-f]{1,4}"  # fa16.3e00.0001
    r"|[0-9a-f]{5,6}[:-][0-9a-f]{5,6}"  # fa163e-000001
    r"|[0-9a-f]{11,12}"
)


def ip_addr(value: Json) -> None:
    """An IPv4 or IPv6 address."""
    if not _is_address(_text(value)):
        raise Invalid("must be an IP address, such as 192.0.2.1 or 2001:db8::1")


def net_cidr(value: Json) -> None:
    """An address with a prefix length."""
    if not _is_cidr(_text(value)):
        raise Invalid("must be an address with a prefix length, such as 192.0.2.0/24")


def ip_or_cidr(value: Json) -> None:
    """An address, with a prefix length or without."""
    if not _is_address(_text(value)) and not _is_cidr(value):
        raise Invalid("must be an IP address or a range, such as 192.0.2.1 or 192.0.2.0/24")


def mac_addr(value: Json) -> None:
    """A 48-bit hardware address, in any of the usual notations."""
    if not re.fullmatch(_MAC, _text(value), re.IGNORECASE):
        raise Invalid("must be a MAC address, such as fa:16:3e:00:00:01")


def dns_name(value: Json) -> None:
    """A DNS name in lower case, with a final dot or without. It may be empty."""
    if not _text(value):
        return
    name = value.removesuffix(".")
    if len(name) > _LONGEST_NAME:
        raise Invalid(f"must be a DNS name of at most {_LONGEST_NAME} characters")
    labels = name.split(".")
    if not all(re.fullmatch(_LABEL, label) for label in labels):
        raise Invalid(
            "must be a DNS name",
            hint="each label is 1 to 63 lower-case letters, digits and inner hyphens",
        )
    if value.endswith(".") and len(labels) > 1 and labels[-1].isdigit():
        raise Invalid("must be a DNS name whose top-level domain is not a number")


def rel_dns_name(value: Json) -> None:
    """A DNS name that leaves room for a domain after it. It may be empty."""
    longest = _LONGEST_NAME - len(".a.")
    if _text(value).endswith(".") or len(value) > longest:
        raise Invalid(f"must be a relative DNS name: at most {longest} characters, no final dot")
    dns_name(value)


def dns_domain(value: Json) -> None:
    """A DNS name that ends with a dot. It may be empty."""
    dns_name(value)
    if value and not value.endswith("."):
        raise Invalid("must be a DNS domain", hint="end it with a dot")


def iso_8601(value: Json) -> None:
    """A date, or a date and a time."""
    _instant(_text(value))


def expiration(value: Json) -> None:
    """A time in the future, in UTC unless it says otherwise. It may be empty."""
    if _text(value) and _instant(value.strip()) <= datetime.now(UTC):
        raise Invalid("must be a time in the future")


def cron_expression(value: Json) -> None:
    """A schedule in cron's notation. It may be empty."""
    from croniter import croniter

    if _text(value) and not croniter.is_valid(value):
        raise Invalid('must be a cron expression, such as "*/5 * * * *"')


def timezone(value: Json) -> None:
    """A name from the IANA time zone database. It may be empty."""
    from zoneinfo import ZoneInfo

    if not _text(value):
        return
    try:
        ZoneInfo(value)
    except (ImportError, KeyError, OSError, TypeError, ValueError):
        raise Invalid("must be a time zone, such as UTC or Europe/Oslo") from None


def json_string(value: Json) -> None:
    """Text that holds JSON. It may be empty."""
    try:
        json.loads(_text(value) or "null")
    except (ValueError, RecursionError):
        raise Invalid("must be text that holds JSON") from None


def _text(value: Json) -> str:
    if not isinstance(value, str):
        raise Invalid("must be text")
    return value


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return "%" not in text  # a zone means something on one host only


def _is_cidr(text: str) -> bool:
    address, _, length = text.partition("/")
    return (
        _is_address(address)
        and re.fullmatch("0|[1-9][0-9]{0,2}", length) is not None
        and int(length) <= (128 if ":" in address else 32)
    )


def _instant(text: str) -> datetime:
    if re.fullmatch("[0-9]{4}(-[0-9]{2})?", text):  # a year or a month stands for its first day
        text = f"{text}-01-01"[:10]
    try:
        instant = datetime.fromisoformat(text)
    except ValueError:
        raise Invalid("must be an ISO 8601 time, such as 2030-01-02T03:04:05Z") from None
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)
