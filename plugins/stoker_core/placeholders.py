"""The names of the types that Heat once had, and now keeps only as placeholders."""

from typing import Final

_BY_SERVICE: Final = {
    "OS::Aodh": "CombinationAlarm",
    "OS::Ceilometer": "CombinationAlarm",
    "OS::Designate": "Domain Record",
    "OS::Glance": "Image",
    "OS::Heat": "HARestarter",
    "OS::Magnum": "Bay",
    "OS::Monasca": "AlarmDefinition Notification",
    "OS::Neutron": "HealthMonitor LoadBalancer Pool PoolMember",
    "OS::Sahara": (
        "Cluster ClusterTemplate DataSource ImageRegistry Job JobBinary NodeGroupTemplate"
    ),
    "OS::Senlin": "Cluster Node Policy Profile Receiver",
    "OS::Vitrage": "Template",
}

NAMES: Final = [
    f"{service}::{name}" for service, names in _BY_SERVICE.items() for name in names.split()
]
