"""A timeline as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import json
from importlib import resources
from string import Template

from stoker.plugin.values import Json


def html(timeline: Json) -> str:
    """Users' text goes in as JSON, with no `<` in it, and the script only ever sets it as text."""
    frame, style, script = (
        resources.files(__package__).joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    data = json.dumps(timeline, separators=(",", ":"))
    return Template(frame).substitute(
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}",
        style=style,
        script=script,
        data=data.replace("<", "\\u003c"),
    )


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
