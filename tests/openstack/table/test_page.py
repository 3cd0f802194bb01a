from stoker_openstack import stoker_types
from tests.openstack.table import page


def test_the_page_is_current():
    assert page.PAGE.read_text() == page.render(), "run: python -m tests.openstack.table.page"


def test_every_name_is_one_of_heats():
    names = {name.replace("OS::Quantum::", "OS::Neutron::") for name in stoker_types()}
    assert {name for name in names if not name.startswith("Stoker::")} <= page.HEAT.keys()
