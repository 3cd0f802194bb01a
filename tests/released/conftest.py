from tests.store.conftest import durable, postgres  # noqa: F401
