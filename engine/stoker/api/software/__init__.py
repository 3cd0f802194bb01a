"""The routes for software configs and deployments.

Start with `routes`. Those that are made through the API are records in `ledger.software`, and
`client` lets templates use them. Those that are resources of a stack are read by `from_stacks`.
"""

from stoker.api.software.client import with_configs
from stoker.api.software.routes import SoftwareRoutes

__all__ = ["SoftwareRoutes", "with_configs"]
