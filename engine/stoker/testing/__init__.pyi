# The public names. `__init__.py` reads this file, and imports each name on first use.

from .clock import VirtualClock as VirtualClock
from .handles import Change as Change
from .handles import ResourceHandle as ResourceHandle
from .handles import StackHandle as StackHandle
from .interceptor import Call as Call
from .kit import Kit as Kit
from .rules import Report as Report
from .rules import Rule as Rule
from .rules import Violation as Violation
from .samples import Stored as Stored
from .samples import get_attr as get_attr
from .samples import get_resource as get_resource
