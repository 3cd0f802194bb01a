# The public names. `__init__.py` reads this file, and imports each name on first use.

from .client import Cloud as Cloud
from .client import Config as Config
