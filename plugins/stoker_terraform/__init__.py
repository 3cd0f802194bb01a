"""Terraform's providers as resource types.

| Modules | Job |
| --- | --- |
| `source`, `classes` | Make a type's class when it is first named |
| `resource`, `data_source`, `configuration` | The three kinds of type |
| `objects` | Keeps one object's state, and reads it |
| `pool`, `protocol`, `process` | Run providers, and call them |
| `schema`, `values`, `proposed`, `protobuf` | Terraform's schemas and values |
| `binaries`, `schema_cache`, `settings` | Find providers, and keep their schemas |
| `command`, `registry` | Fetch a provider |

Start with `resource`.
"""

from stoker.plugin import hookimpl


@hookimpl
def stoker_api_version() -> int:
    return 2


@hookimpl
def stoker_type_prefixes() -> dict[str, str]:
    return {"TF::": "stoker_terraform.source:ProviderTypes"}
