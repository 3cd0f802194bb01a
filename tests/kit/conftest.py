import pytest

from tests.kit.widgets import Api, Service


@pytest.fixture
def service():
    return Service()


@pytest.fixture
def kit_options(service):
    return {"clients": [Api(service)], "inventory": lambda: service.objects}
