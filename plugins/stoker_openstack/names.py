"""Where each type and each custom constraint is. Its module is imported when it is first used."""

from stoker.plugin import Deprecated

TYPES: dict[str, str | Deprecated] = {}
CONSTRAINTS: dict[str, str] = {}


def _types(prefix: str, module: str, classes: str, *, formerly: str = "") -> None:
    for name in classes.split():
        TYPES[f"{prefix}::{name}"] = target = f"stoker_openstack.{module}:{name}"
        if formerly:
            TYPES[f"{formerly}::{name}"] = Deprecated(target)


def _constraints(prefix: str, api: str, /, **finders: str) -> None:
    """A finder is a function of a module in `apis`, or a collection there."""
    for name, finder in finders.items():
        method = ".find" if finder.isupper() else ""
        CONSTRAINTS[f"{prefix}.{name}"] = f"stoker_openstack.apis.{api}:{finder}{method}"


def _neutron(module: str, classes: str) -> None:
    _types("OS::Neutron", f"neutron.{module}", classes, formerly="OS::Quantum")


# Aodh
_types("OS::Aodh", "aodh.alarms", "PrometheusAlarm EventAlarm CompositeAlarm LBMemberHealthAlarm")
_types(
    "OS::Aodh",
    "aodh.alarms",
    "Alarm GnocchiResourcesAlarm GnocchiAggregationByMetricsAlarm "
    "GnocchiAggregationByResourcesAlarm",
    formerly="OS::Ceilometer",
)
TYPES["OS::Metering::Alarm"] = TYPES["OS::Ceilometer::Alarm"]

# AWS::CloudWatch
_types("AWS::CloudWatch", "aws.alarm", "Alarm")

# AWS::EC2
_types("AWS::EC2", "aws.instance", "Instance")
_types("AWS::EC2", "aws.security_group", "SecurityGroup")
_types("AWS::EC2", "aws.address", "EIP EIPAssociation")
_types("AWS::EC2", "aws.volume", "Volume VolumeAttachment")
_types("AWS::EC2", "aws.vpc", "VPC Subnet")
_types("AWS::EC2", "aws.vpc_routing", "InternetGateway VPCGatewayAttachment")
_types("AWS::EC2", "aws.vpc_routing", "RouteTable SubnetRouteTableAssociation")
_types("AWS::EC2", "aws.network_interface", "NetworkInterface")

# Barbican
_types("OS::Barbican", "barbican.secret", "Secret")
_types("OS::Barbican", "barbican.order", "Order")
_types("OS::Barbican", "barbican.containers", "GenericContainer CertificateContainer RSAContainer")
_constraints("barbican", "barbican", secret="SECRETS", container="CONTAINERS")

# Blazar
_types("OS::Blazar", "blazar.host", "Host")
_types("OS::Blazar", "blazar.lease", "Lease")
_constraints("blazar", "blazar", reservation="LEASES")

# Cinder
_types("OS::Cinder", "cinder.volume", "Volume")
_types("Stoker::Cinder", "cinder.backup", "Backup")
_types("OS::Cinder", "cinder.attachment", "VolumeAttachment")
_types("OS::Cinder", "cinder.volume_type", "VolumeType EncryptedVolumeType")
_types("OS::Cinder", "cinder.qos", "QoSSpecs QoSAssociation")
_types("OS::Cinder", "cinder.quota", "Quota")
_constraints("cinder", "cinder", volume="VOLUMES", snapshot="SNAPSHOTS", backup="BACKUPS")
_constraints("cinder", "cinder", vtype="VOLUME_TYPES", qos_specs="QOS_SPECS")

# Designate
_types("OS::Designate", "designate.zone", "Zone")
_types("OS::Designate", "designate.record_set", "RecordSet")
_constraints("designate", "designate", zone="ZONES")

# Glance
_types("OS::Glance", "glance.image", "WebImage")
_constraints("glance", "glance", image="IMAGES")

# Heat
_types("OS::Heat", "remote_stack", "Stack")

# Ironic
_types("OS::Ironic", "ironic.port", "Port")
_constraints("ironic", "ironic", node="NODES", portgroup="PORT_GROUPS")

# Keystone
_types("OS::Keystone", "keystone.tenancy", "Domain Project Role")
_types("OS::Keystone", "keystone.actors", "User Group UserRoleAssignment GroupRoleAssignment")
_types("OS::Keystone", "keystone.catalog", "Region Service Endpoint")
_constraints("keystone", "keystone", domain="DOMAINS", project="PROJECTS", role="ROLES")
_constraints("keystone", "keystone", user="USERS", group="GROUPS")
_constraints("keystone", "keystone", region="REGIONS", service="SERVICES")

# Magnum
_types("OS::Magnum", "magnum.template", "ClusterTemplate")
_types("OS::Magnum", "magnum.cluster", "Cluster")
TYPES["OS::Magnum::BayModel"] = Deprecated("stoker_openstack.magnum.template:ClusterTemplate")
_constraints("magnum", "magnum", cluster_template="TEMPLATES")

# Manila
_types("OS::Manila", "manila.share", "Share")
_types("OS::Manila", "manila.share_type", "ShareType")
_types("OS::Manila", "manila.networks", "ShareNetwork SecurityService")
_constraints("manila", "manila", share_network="SHARE_NETWORKS", share_type="SHARE_TYPES")
_constraints("manila", "manila", share_snapshot="SNAPSHOTS")

# Mistral
_types("OS::Mistral", "mistral.workflow", "Workflow")
_types("OS::Mistral", "mistral.cron_trigger", "CronTrigger")
_types("OS::Mistral", "mistral.external", "ExternalResource")
_constraints("mistral", "mistral", workflow="WORKFLOWS")

# Neutron
_neutron("network", "Net ProviderNet")
_neutron("subnet", "Subnet SubnetPool")
_neutron("port", "Port")
_neutron("router", "Router")
_neutron("routing", "RouterInterface RouterGateway ExtraRoute")
_neutron("floating_ip", "FloatingIP FloatingIPAssociation")
_neutron("security_group", "SecurityGroup SecurityGroupRule")
_neutron("trunk", "Trunk")
_neutron("qos", "QoSPolicy QoSBandwidthLimitRule QoSDscpMarkingRule")
_neutron("qos", "QoSMinimumBandwidthRule QoSMinimumPacketRateRule")
_neutron("sharing", "RBACPolicy")
_neutron("address_scope", "AddressScope")
_neutron("segment", "Segment")
_neutron("route_set", "ExtraRouteSet")
_neutron("port_forward", "FloatingIPPortForward")
_neutron("metering", "MeteringLabel MeteringRule")
_neutron("quota", "Quota")
_neutron("vpn", "VPNService IKEPolicy IPsecPolicy IPsecSiteConnection")
_neutron("service_chain", "FlowClassifier PortPair PortPairGroup PortChain")
_neutron("firewall", "Firewall FirewallPolicy FirewallRule")
_neutron("l2_gateway", "L2Gateway L2GatewayConnection NetworkGateway")
_types("OS::Neutron::TaaS", "neutron.tap", "TapService TapFlow", formerly="OS::Quantum::TaaS")
_constraints(
    "neutron",
    "neutron",
    address_scope="ADDRESS_SCOPES",
    flow_classifier="FLOW_CLASSIFIERS",
    network="NETWORKS",
    port="PORTS",
    port_pair="PORT_PAIRS",
    port_pair_group="PORT_PAIR_GROUPS",
    qos_policy="QOS_POLICIES",
    router="ROUTERS",
    security_group="SECURITY_GROUPS",
    segment="SEGMENTS",
    subnet="SUBNETS",
    subnetpool="SUBNET_POOLS",
)
_constraints("neutron.taas", "neutron", tap_flow="TAP_FLOWS", tap_service="TAP_SERVICES")

# Nova
_types("OS::Nova", "nova.server", "Server")
_types("Stoker::Nova", "nova.image", "Image")
_types("OS::Nova", "nova.key_pair", "KeyPair")
_types("OS::Nova", "nova.server_group", "ServerGroup")
_types("OS::Nova", "nova.flavor", "Flavor")
_types("OS::Nova", "nova.aggregate", "HostAggregate")
_types("OS::Nova", "nova.floating_ip", "FloatingIP FloatingIPAssociation")
_types("OS::Nova", "nova.quota", "Quota")
_constraints("nova", "nova", flavor="FLAVORS", keypair="KEY_PAIRS", server="SERVERS")
_constraints("nova", "nova", host="find_host")
_constraints("nova", "neutron", network="NETWORKS")

# Octavia
_LBAAS = "OS::Neutron::LBaaS"
_types("OS::Octavia", "octavia.balancer", "LoadBalancer Listener", formerly=_LBAAS)
_types("OS::Octavia", "octavia.pool", "Pool PoolMember HealthMonitor", formerly=_LBAAS)
_types("OS::Octavia", "octavia.l7", "L7Policy L7Rule", formerly=_LBAAS)
_types("OS::Octavia", "octavia.admin", "Flavor FlavorProfile")
_types("OS::Octavia", "octavia.admin", "AvailabilityZone AvailabilityZoneProfile")
_types("OS::Octavia", "octavia.quota", "Quota")
_PARTS = {"loadbalancer": "LOAD_BALANCERS", "listener": "LISTENERS", "pool": "POOLS"}
_constraints("octavia", "octavia", l7policy="L7_POLICIES", **_PARTS)
_constraints("octavia", "octavia", flavor="FLAVORS", flavorprofile="FLAVOR_PROFILES")
_constraints(
    "octavia", "octavia", availabilityzone="ZONES", availabilityzoneprofile="ZONE_PROFILES"
)
_constraints("neutron.lbaas", "octavia", provider="PROVIDERS", **_PARTS)

# Swift
_types("OS::Swift", "swift.container", "Container")
_types("AWS::S3", "aws.bucket", "Bucket")

# AWS::RDS
_types("AWS::RDS", "aws.database", "DBInstance")
_types("OS::Heat", "nova.deployed_server", "DeployedServer")

# Trove
_types("OS::Trove", "trove.instance", "Instance")
_types("OS::Trove", "trove.cluster", "Cluster")
_constraints("trove", "trove", flavor="find_flavor")

# Zaqar
_types("OS::Zaqar", "zaqar.queue", "Queue SignedQueueURL")
_types("OS::Zaqar", "zaqar.subscription", "Subscription MistralTrigger")
_constraints("zaqar", "zaqar", queue="check_queue_name")

# Zun
_types("OS::Zun", "zun.container", "Container")
