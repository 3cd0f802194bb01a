"""Finds providers' programs in the folders in which Terraform, OpenTofu and conda keep them."""

from __future__ import annotations

import hashlib
import platform
import re
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Final, NamedTuple

from packaging.version import InvalidVersion, Version

from stoker.plugin import Invalid, Refused

_MACHINES: Final = {"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm"}
SYSTEM: Final = sys.platform.rstrip("0123456789")
MACHINE: Final = _MACHINES.get(platform.machine(), platform.machine())
PLATFORM: Final = f"{SYSTEM}_{MACHINE}"
LARGEST: Final = 4 * 2**30
"""The most bytes in a provider's package, packed or unpacked. That of aws has over 1 GiB."""

_STEM: Final = "terraform-provider-"
_FILE: Final = re.compile(rf"{_STEM}([a-z0-9-]+)_v?([0-9][^_]*)(_x[0-9]+|_{PLATFORM}\.zip)?")
_WITHIN: Final = ("", "providers", "plugins", "bin")
"""Where providers are within a folder, which may be `.terraform` or a conda environment."""


class Binary(NamedTuple):
    """One version of a provider on this machine."""

    name: str
    version: str
    path: Path
    """Its program, or the package that holds that."""
    author: str = ""
    """Its namespace in a registry, where the layout of its folder shows that."""

    def fingerprint(self) -> str:
        """Return a name that changes if the file does. A hash of all its content would be slow."""
        status = self.path.stat()
        facts = f"{self.path.resolve()} {status.st_size} {status.st_mtime_ns}"
        digest = hashlib.sha256(facts.encode(errors="replace")).hexdigest()
        return f"{self.name}-{self.version}-{digest[:16]}"


def find_binaries(folders: Sequence[Path]) -> dict[str, list[Binary]]:
    """Return each provider's versions, from the first folder that has any of them."""
    found: dict[str, list[Binary]] = {}
    for folder in folders:
        own: dict[str, list[Binary]] = {}
        for each in (binary for part in _WITHIN for binary in _binaries_in(folder / part)):
            own.setdefault(each.name, []).append(each)
        found = own | found
    return found


def choose(versions: Sequence[Binary]) -> Binary:
    if len(authors := sorted({each.author for each in versions if each.author})) > 1:
        raise Invalid(
            f'one folder has a provider "{versions[0].name}" from each of {", ".join(authors)}',
            hint="remove all but one, or name a folder that has only one before that folder",
        )
    return max(versions, key=lambda each: (preference(each.version), each.path.suffix != ".zip"))


def preference(version: str) -> tuple[bool, Version]:
    """A sort key that puts the newest release last. Any release comes after a pre-release."""
    return not order(version).is_prerelease, order(version)


def order(version: str) -> Version:
    try:
        return Version(version)
    except InvalidVersion:  # a pre-release whose label Python does not know
        numbers = re.match(r"[0-9]+(\.[0-9]+)*", version)
        return Version(f"{numbers[0] if numbers else 0}.dev0")


def runnable(binary: Binary, cache: Path) -> Binary:
    """Return a provider as a program. One from a packed mirror is unpacked into the cache."""
    if binary.path.suffix != ".zip":
        return binary
    if not (folder := cache / binary.fingerprint()).exists():
        unpack(binary.path, folder)
    return binary._replace(path=next(folder.glob(f"{_STEM}*")))


def unpack(package: Path, folder: Path) -> None:
    """Make a folder with the content of a provider's package, all at once or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        unpacked = Path(scratch, "package")
        try:
            with zipfile.ZipFile(package) as archive:
                if sum(each.file_size for each in archive.infolist()) > LARGEST:
                    raise Refused(f"{package.name} holds more than {LARGEST} bytes")
                archive.extractall(unpacked)
        except zipfile.BadZipFile as error:
            raise Refused(f"{package.name} cannot be unpacked: {error}") from None
        if not (programs := [*unpacked.glob(f"{_STEM}*")]):
            raise Refused(f"{package.name} holds no program whose name starts with {_STEM}")
        for each in programs:
            each.chmod(0o755)
        try:
            unpacked.rename(folder)
        except OSError:
            if not folder.exists():  # if it does, another process has been quicker
                raise


def _binaries_in(folder: Path) -> Iterator[Binary]:
    for path in sorted(folder.glob(f"*/*/*/*/{PLATFORM}/{_STEM}*")):
        author, name, version = path.parts[-5:-2]
        if not version.startswith("."):
            yield Binary(name, version, path, author)
    for pattern in (f"*/*/*/{_STEM}*.zip", f"{PLATFORM}/{_STEM}*", f"{_STEM}*"):
        for path in sorted(folder.glob(pattern)):
            if named := _FILE.fullmatch(path.name):
                author = path.parts[-3] if pattern.startswith("*") else ""
                yield Binary(named[1], named[2], path, author)
