"""Software configs and deployments: those made through the API, and those of stacks."""

from stoker.api.software.client import with_configs
from stoker.api.software.routes import SoftwareRoutes

__all__ = ["SoftwareRoutes", "with_configs"]
