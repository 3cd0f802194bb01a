"""Parses a file mode from a template.

YAML reads `0644` as the number 420 and `644` as the number 644, and a string parameter turns either
into text. So only the digits can show which mode was meant.
"""

import re

from stoker.plugin import Invalid, Json


def normalize_mode(value: Json) -> str:
    """The mode as text, such as "0644". Raises `Invalid` for one that could be meant two ways."""
    if isinstance(value, str) and re.fullmatch("(0o?)?[0-7]{1,4}", value):
        bits = int(value, 8)
        if value.startswith("0") or (len(value) >= 3 and _is_usual(bits)):
            return f"0{bits:03o}"
    elif type(value) is int and 0 <= value <= 0o7777:
        digits = int(str(value), 8) if re.fullmatch("[0-7]+", str(value)) else None
        if digits is None:
            clear = value <= 0o777 or _is_usual(value)
        else:
            clear = value == 0 or (_is_usual(value) and not _is_usual(digits))
        if clear:
            return f"0{value:03o}"
    raise Invalid(
        "must be an octal mode that can be read in only one way",
        hint="write it in quotes, with a leading zero, as in '0644'",
    )


def _is_usual(bits: int) -> bool:
    """Whether the owner may read, the group no more than the owner, and others no more than it."""
    owner, group, others = bits >> 6 & 7, bits >> 3 & 7, bits & 7
    return bool(owner & 4) and not group & ~owner and not others & ~group
