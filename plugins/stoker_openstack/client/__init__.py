"""The connection to a cloud: one `Cloud` for a run, and a `Service` on it for each API.

Start with `cloud`. `config`, `login` and `discovery` find the endpoints, `connections` sends the
requests, and `faults` reads the errors. `idle` passes a login on to the next run. `clouds_yaml` and
`other_logins` call OpenStack's own libraries, and are imported only when they are needed.
"""

from stoker_openstack.client.cloud import Cloud
from stoker_openstack.client.config import Config
from stoker_openstack.client.faults import Fault, Missing, Rejected
from stoker_openstack.client.login import Token
from stoker_openstack.client.service import Service, segment

__all__ = ["Cloud", "Config", "Fault", "Missing", "Rejected", "Service", "Token", "segment"]
