"""Turns a record into the text that is stored: JSON, encrypted if the ledger has a key."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from stoker.errors import StoreError
from stoker.plugin.values import Json

T = TypeVar("T")

_dump = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_PAGE, _PAGE_BYTES = 200, 2**20
_DAMAGED = "a record of the state is damaged; restore a backup"


def pages(items: Iterable[T], count: int, length: Callable[[T], int]) -> Iterator[list[T]]:
    """Yield the items in lists of at most `count`, and of fewer where they are long."""
    page, size = [], 0
    for item in items:
        page.append(item)
        size += length(item)
        if len(page) == count or size > _PAGE_BYTES:
            yield page
            page, size = [], 0
    if page:
        yield page


def new_key() -> str:
    """Return a random key for a store's `keys`."""
    from cryptography.fernet import Fernet

    return Fernet.generate_key().decode()


class Codec:
    """Encodes records as plain JSON."""

    def encode(self, value: Json) -> str:
        return _dump(value)

    def decode(self, body: str) -> Json:
        try:
            return json.loads(body)
        except ValueError:
            raise StoreError(_DAMAGED) from None

    def decode_all(self, bodies: Sequence[str]) -> list[Json]:
        # Records that are parsed as one list share their key strings, which halves their memory.
        lists = (f"[{','.join(page)}]" for page in pages(bodies, _PAGE, len))
        try:
            found = [record for each in lists for record in self.decode(each)]
        except TypeError:  # SQLite lets a column hold what is not text
            raise StoreError(_DAMAGED) from None
        if len(found) != len(bodies):
            raise StoreError(_DAMAGED)
        return found

    def new_key_check(self) -> str | None:
        """Return the text that a ledger stores to show which key it is encrypted with."""
        return None


class Cipher(Codec):
    """Encodes records as JSON in a Fernet token, which is encrypted and authenticated."""

    def __init__(self, key: str) -> None:
        from cryptography.fernet import Fernet, InvalidToken

        self._fernet, self._invalid = Fernet(key), InvalidToken

    def encode(self, value: Json) -> str:
        return self._fernet.encrypt(_dump(value).encode()).decode()

    def decode(self, body: str) -> Json:
        try:
            return json.loads(self._fernet.decrypt(body))
        except (self._invalid, ValueError):
            raise StoreError(_DAMAGED) from None

    def decode_all(self, bodies: Sequence[str]) -> list[Json]:
        return [self.decode(body) for body in bodies]

    def new_key_check(self) -> str:
        return self.encode("stoker")

    def decrypts(self, key_check: str) -> bool:
        try:
            self.decode(key_check)
        except StoreError:
            return False
        return True


class Keyring:
    """The keys that a store was given.

    A whole ledger is encrypted with one key, and its key check shows which. So an engine that holds
    both the old key and the new one keeps working through a rotation.
    """

    def __init__(self, keys: Iterable[str] = ()) -> None:
        if isinstance(keys, str | bytes):
            raise TypeError("keys is a list of keys")
        self._ciphers: list[Cipher] = []
        for number, key in enumerate(keys, 1):
            try:
                self._ciphers.append(Cipher(key))
            except ValueError:
                raise StoreError(
                    f"key {number} is not a key; `stoker state new-key` makes one"
                ) from None
        self.newest = self._ciphers[0] if self._ciphers else Codec()
        """The codec for a new ledger, and for one whose key is rotated."""
        self._known: dict[str | None, Codec] = {} if self._ciphers else {None: self.newest}

    def codec(self, key_check: str | None, location: str) -> Codec:
        """Return the codec for the ledger that has this key check."""
        if key_check not in self._known:
            self._known[key_check] = self._find_cipher(key_check, location)
        return self._known[key_check]

    def _find_cipher(self, key_check: str | None, location: str) -> Cipher:
        if key_check is None:
            raise StoreError(
                f"a key was given, but {location} is not encrypted; "
                "`stoker state rotate-key` encrypts it"
            )
        if not self._ciphers:
            raise StoreError(
                f"{location} is encrypted, and no key was given; "
                "set STOKER_KEY_FILE, or pass `keys`"
            )
        for cipher in self._ciphers:
            if cipher.decrypts(key_check):
                return cipher
        raise StoreError(f"{location} is encrypted with another key than any that was given")
