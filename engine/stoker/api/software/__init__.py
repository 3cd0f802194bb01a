"""Software configs and deployments: those made through the API, and those of stacks."""

from stoker.api.software.lending import with_configs
from stoker.api.software.routes import Software

__all__ = ["Software", "with_configs"]
