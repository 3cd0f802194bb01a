"""The plugin API: everything that a plugin imports from stoker. Start with `resource`.

`__init__.pyi` lists the public names. Import them from this package, and not from its modules:

    resource      `Resource`, the base class of a type, and the `Context` that its handlers get
    struct        `prop`, which declares a property, and `Struct`, a map of properties
    constraints   checks on a value, such as `Range`
    rules         name look-ups, normalization and old spellings
    errors        the exceptions that tell the engine whether to retry or to fail
    session       `Session`, which gives access to clients, settings and locks
    client        `Client`, the base class of a connection to a service
    http          proxies and trusted authorities for an httpx client
    files         `read_text`, which reads a file within a limit
    nested        `Nested`, the base class of a type that contains a stack
    hooks         the functions by which a plugin lists what it provides
    values        `Json`, `UNKNOWN` and helpers for them
    coercion      `coerce`, which converts a value as HOT does

`declarations`, `schema` and `patterns` implement those classes, and plugins do not use them. The
engine's code for loading plugins is in `stoker.catalog`, and for checking values in
`stoker.properties`.

Handlers run in the engine's event loop. Put each call of a blocking SDK on a thread:
`await anyio.to_thread.run_sync(sdk.create_volume, size)`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
