"""Configs in the formats that cloud-init reads."""

from __future__ import annotations

import hashlib
import os
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Literal

from stoker.plugin import Context, Invalid, Json, Struct, prop
from stoker_core.configs import GROUP, UNGROUPED, Config, find_config

if TYPE_CHECKING:
    from email.message import Message

_LONGEST_MESSAGE = 16 * 1024 * 1024
"""Parts name other configs, so a short list of them can stand for any amount of text."""
_PART_LENGTH = 200  # about that of a part's headers


class CloudConfig(Config):
    """A map, written as a #cloud-config document."""

    cloud_config: dict[str, Json] | None = prop("The document's contents.", default=None)

    def predict(self) -> Mapping[str, Json]:
        import yaml

        return {"config": "#cloud-config\n" + yaml.dump(self.cloud_config, Dumper=yaml.CSafeDumper)}


class Part(Struct):
    config: str = prop("The part's text, or another config, from `get_resource` or the API.")
    type: Literal["text", "multipart"] = prop(
        "With multipart, the config is itself a MIME message, whose parts are added.",
        default="text",
    )
    filename: str | None = prop("The part's file name.", default=None)
    subtype: str | None = prop(
        "What follows text/ in its content type. By default the file name less its extension, "
        "or else plain.",
        default=None,
    )


class MultipartMime(Config):
    """Several configs, joined into one MIME message. The same parts give the same text."""

    parts: list[Part] = prop("The parts, in order.", default=[])
    group: str = prop(GROUP, default=UNGROUPED)

    def validate(self) -> None:
        for index, part in enumerate(self.parts):
            for name, header in (("filename", part.filename), ("subtype", part.subtype)):
                if header and not header.isprintable():
                    raise Invalid("must be one line of printable text", "parts", index, name)

    async def handle_create(self, ctx: Context) -> None:
        from email.mime.multipart import MIMEMultipart

        parts = [part async for part in self._encoded_parts(ctx)]
        # No text holds its own hash, so the boundary cannot occur in a part.
        digest = hashlib.sha256("".join(part.as_string() for part in parts).encode()).digest()
        boundary = f"{'=' * 15}{int.from_bytes(digest) % 10**19:019}=="
        await ctx.save(message=MIMEMultipart(boundary=boundary, _subparts=parts).as_string())

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        return {"config": ctx.data.get("message")}

    def describe(self, attributes: Mapping[str, Json]) -> dict[str, Json]:
        return super().describe(attributes) | {"group": self.group}

    async def _encoded_parts(self, ctx: Context) -> AsyncIterator[Message]:
        length = 0
        for index, part in enumerate(self.parts):
            found = await find_config(ctx, part.config)
            text = (found["config"] or "") if found else part.config
            if not isinstance(text, str):
                raise Invalid("must be a config that is text, not a map", "parts", index, "config")
            if (length := length + len(text) + _PART_LENGTH) > _LONGEST_MESSAGE:
                raise Invalid(f"must come to at most {_LONGEST_MESSAGE:,} characters", "parts")
            if part.type == "text":
                yield _encode(text, part.subtype, part.filename)
            elif (inner := _parts_of(text)) is not None:
                for each in inner:
                    yield each
            else:
                ctx.warn(f"left out part {index}: its type is multipart, but its text is not")


def _encode(text: str, subtype: str | None, filename: str | None) -> Message:
    from email.mime.text import MIMEText

    stem, _ = os.path.splitext(filename or "")  # noqa: PTH122 - a header, not a path
    message = MIMEText(text, subtype or stem or "plain")
    if filename:
        message.add_header("Content-Disposition", "attachment", filename=filename)
    return message


def _parts_of(text: str) -> list[Message] | None:
    import email

    message = email.message_from_bytes(text.encode())
    if not message.is_multipart():
        return None
    return [
        _encode(body.decode(errors="replace"), part.get_content_subtype(), part.get_filename())
        for part in message.walk()
        if isinstance(body := part.get_payload(decode=True), bytes)
    ]
