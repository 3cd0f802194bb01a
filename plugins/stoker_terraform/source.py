"""Answers for the prefix `TF::`, by making each type's class when it is first named."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

from stoker.plugin import Invalid, Resource, ResourceError, TypeSource, did_you_mean
from stoker_terraform import binaries, settings

if TYPE_CHECKING:
    from stoker_terraform.schema_cache import Provider


class ProviderTypes(TypeSource):
    """`TF::NAME`, `TF::Data::NAME` and `TF::Provider::NAME`, for each installed provider."""

    touches_host = True

    def __init__(self, sections: Mapping[str, Mapping[str, str]]) -> None:
        super().__init__(sections)
        self._own = sections.get(settings.SECTION, {})
        self._providers: dict[str, Provider] = {}

    def find(self, name: str) -> type[Resource]:
        prefix, _, short = name.rpartition("::")
        if prefix not in ("TF", "TF::Data", "TF::Provider"):
            hint = "write TF::NAME, TF::Data::NAME or TF::Provider::NAME"
            raise Invalid(f'there is no type "{name}"', hint=hint)
        provider = self._provider(short if prefix == "TF::Provider" else short.partition("_")[0])

        # These need the extra, which `_provider` has checked for.
        from stoker_terraform.classes import make_class
        from stoker_terraform.configuration import Configuration
        from stoker_terraform.data_source import DataSource
        from stoker_terraform.resource import ProviderResource

        if prefix == "TF::Provider":
            return make_class(Configuration, provider, provider.configuration, "configuration")
        if prefix == "TF::Data" and (schema := provider.schema("data", short)):
            return make_class(DataSource, provider, schema, f"data source {short}")
        if prefix == "TF" and (schema := provider.schema("resource", short)):
            return make_class(ProviderResource, provider, schema, f"resource {short}")
        binary = provider.binary
        message = f'the provider {binary.name} {binary.version} has no type "{name}"'
        raise Invalid(message, hint=did_you_mean(name, _names_of(provider)))

    def names(self) -> Iterator[str]:
        for name in binaries.find_binaries(settings.provider_folders(self._own)):
            yield from _names_of(self._provider(name))

    def _provider(self, name: str) -> Provider:
        if name not in self._providers:
            self._providers[name] = self._load(name)
        return self._providers[name]

    def _load(self, name: str) -> Provider:
        if not (find_spec("grpclib") and find_spec("msgpack")):
            message = "Terraform's providers need more libraries"
            raise Invalid(message, hint="install the extra stoker[terraform]")
        from stoker_terraform.schema_cache import Provider

        settings.check_names(self._own)
        installed = binaries.find_binaries(settings.provider_folders(self._own))
        if name not in installed:
            advice = (
                "get it with `stoker-terraform fetch`, or set terraform.providers to its folder"
            )
            hint = did_you_mean(name, installed) or advice
            raise Invalid(f'the provider "{name}" is not installed', hint=hint)
        cache, binary = settings.cache_folder(self._own), binaries.choose(installed[name])
        try:
            return Provider(binaries.runnable(binary, cache), cache)
        except (ResourceError, OSError) as error:
            raise Invalid(f'the provider "{name}" cannot be used: {error}') from None


def _names_of(provider: Provider) -> Iterator[str]:
    yield f"TF::Provider::{provider.binary.name}"
    yield from (f"TF::{name}" for name in provider.names("resource"))
    yield from (f"TF::Data::{name}" for name in provider.names("data"))
