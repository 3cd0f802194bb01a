import os

from stoker import Catalog
from stoker.cli.render import manuals
from tests.terraform.real.services import SETTINGS

STRIDE = 1 if os.environ.get("STOKER_TEST_THOROUGH") else 10


def test_the_types_of_every_provider_load_and_print_their_manuals():
    catalog = Catalog(host_access=True).with_settings(SETTINGS)
    names = catalog.names_on_demand("TF::")
    resources = [name for name in names if name.startswith("TF::aws_")]
    assert len(resources) > 1600
    for name in names[::STRIDE]:
        heading, *rest = manuals.details(catalog.manual(name))
        assert name in heading and "of the provider" in " ".join(rest)
    print(
        f"{len(names[::STRIDE])} of {len(names)} types, of which {len(resources)} are aws resources"
    )
