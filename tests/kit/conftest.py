import pytest

from tests.kit.widgets import Api, Service


@pytest.fixture
def service():
    return Service()


@pytest.fixture
def kit_options(service):
    # The reports of plugins that are broken on purpose do not belong in pytest's summary.
    options = {"on_report": lambda report: None}
    return options | {"clients": [Api(service)], "inventory": lambda: service.objects}
