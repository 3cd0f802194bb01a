"""Looks for secrets in all that a user or an operator could be shown."""

from __future__ import annotations

import base64
import contextlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus

from stoker.plugin import Json

_SECRET_SETTINGS = ("token", "password", "secret", "key")
_NOT_THE_PLUGINS = ("httpcore", "hpack", "asyncio")


class Secrets:
    def __init__(self, given: Iterable[str], settings: Mapping[str, Mapping[str, str]]) -> None:
        self._known = dict.fromkeys(given, "one of the kit's `secrets`")
        self._shown: dict[str, str] = {}
        for section, values in settings.items():
            for name, value in values.items():
                if name.endswith(_SECRET_SETTINGS):
                    self.add_secret(value, f"the setting {section}.{name}")

    def add_secret(self, value: Json, source: str) -> None:
        """Remember a secret. Short values and plain words are skipped: any message may hold one."""
        if isinstance(value, Mapping | list):
            for each in value.values() if isinstance(value, Mapping) else value:
                self.add_secret(each, source)
        elif isinstance(value, str) and len(value) >= 6 and not value.isalpha():
            self._known.setdefault(value, source)

    def add_visible_text(self, text: str, where: str) -> None:
        self._shown.setdefault(text, where)

    def take_leak(self) -> tuple[str, str] | None:
        """Return a secret that was revealed since the last call, and where, if there is one."""
        shown, self._shown = self._shown, {}
        everything = "\n".join(shown)
        for secret, source in self._known.items():
            encoded = base64.b64encode(secret.encode()).decode().rstrip("=")
            for form in filter(None, (secret, quote(secret, safe=""), quote_plus(secret), encoded)):
                if form in everything:
                    text = next((each for each in shown if form in each), form)
                    masked = text.replace(form, "<the secret>")
                    return f"{source} shows in: {masked}", shown.get(text, "")
        return None

    @contextlib.contextmanager
    def reading_logs(self) -> Iterator[None]:
        """Collect log records of every level. Existing handlers receive no more than before."""
        root, handler = logging.getLogger(), _LogCollector(self)
        level, levels = root.level, {each: each.level for each in root.handlers}
        for each in levels:
            each.setLevel(max(each.level, level))
        root.addHandler(handler)
        root.setLevel(logging.DEBUG)
        try:
            yield
        finally:
            root.setLevel(level)
            root.removeHandler(handler)
            for each, own in levels.items():
                each.setLevel(own)


class _LogCollector(logging.Handler):
    def __init__(self, secrets: Secrets) -> None:
        super().__init__()
        self._secrets = secrets

    def emit(self, record: logging.LogRecord) -> None:
        if not record.name.startswith(_NOT_THE_PLUGINS):
            self._secrets.add_visible_text(self.format(record), f"the log {record.name}")
