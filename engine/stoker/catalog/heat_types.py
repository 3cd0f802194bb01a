"""The types that Heat has and stoker lacks, so that an error can tell them from misspellings."""

from typing import Final

_BY_SERVICE: Final = {
    "AWS::CloudWatch": "Alarm",
    "AWS::EC2": (
        "InternetGateway NetworkInterface RouteTable Subnet SubnetRouteTableAssociation VPC "
        "VPCGatewayAttachment"
    ),
    "AWS::ElasticLoadBalancing": "LoadBalancer",
    "AWS::RDS": "DBInstance",
    "OS::Aodh": "CombinationAlarm LBMemberHealthAlarm",
    "OS::Barbican": "CertificateContainer GenericContainer Order RSAContainer Secret",
    "OS::Blazar": "Host Lease",
    "OS::Ceilometer": "CombinationAlarm",
    "OS::Cinder": "EncryptedVolumeType QoSAssociation QoSSpecs Quota VolumeType",
    "OS::Designate": "Domain Record RecordSet Zone",
    "OS::Glance": "Image",
    "OS::Heat": "HARestarter Stack",
    "OS::Ironic": "Port",
    "OS::Magnum": "Bay BayModel Cluster ClusterTemplate",
    "OS::Manila": "SecurityService Share ShareNetwork ShareType",
    "OS::Monasca": "AlarmDefinition Notification",
    "OS::Neutron": (
        "AddressScope ExtraRouteSet Firewall FirewallPolicy FirewallRule FloatingIPPortForward "
        "FlowClassifier HealthMonitor IKEPolicy IPsecPolicy IPsecSiteConnection L2Gateway "
        "L2GatewayConnection LoadBalancer MeteringLabel MeteringRule NetworkGateway Pool "
        "PoolMember PortChain PortPair PortPairGroup QoSBandwidthLimitRule QoSDscpMarkingRule "
        "QoSMinimumBandwidthRule QoSMinimumPacketRateRule QoSPolicy Quota RBACPolicy Segment "
        "Trunk VPNService"
    ),
    "OS::Neutron::TaaS": "TapFlow TapService",
    "OS::Nova": "Quota",
    "OS::Octavia": "AvailabilityZone AvailabilityZoneProfile Flavor FlavorProfile Quota",
    "OS::Sahara": (
        "Cluster ClusterTemplate DataSource ImageRegistry Job JobBinary NodeGroupTemplate"
    ),
    "OS::Senlin": "Cluster Node Policy Profile Receiver",
    "OS::Trove": "Cluster Instance",
    "OS::Vitrage": "Template",
    "OS::Zun": "Container",
}

UNSUPPORTED: Final = frozenset(
    f"{service}::{name}" for service, names in _BY_SERVICE.items() for name in names.split()
)
