# See ../contracts.py.
fakes: [keystone, neutron_extensions]
live: [neutron-extras]
prerequisites:
  net: {type: OS::Neutron::Net}
  subnet:
    type: OS::Neutron::Subnet
    properties: {network: {get_resource: net}, cidr: 10.0.0.0/24}
  router: {type: OS::Neutron::Router, properties: {external_gateway_info: {network: public}}}
  uplink:
    type: OS::Neutron::RouterInterface
    properties: {router: {get_resource: router}, subnet: {get_resource: subnet}}
  port: &port {type: OS::Neutron::Port, properties: {network: {get_resource: net}}}
  port2: *port
  port3: *port
  inner:
    type: OS::Neutron::Port
    properties: {network: {get_resource: net}, fixed_ips: [{ip_address: 10.0.0.5}]}
  inward: &plugged
    type: OS::Neutron::Port
    properties: {network: {get_resource: net}, device_id: appliance}
  outward: *plugged
  ip: {type: OS::Neutron::FloatingIP, properties: {floating_network: public}}
  policy: {type: OS::Neutron::QoSPolicy}
  label: {type: OS::Neutron::MeteringLabel}
  vpn:
    type: OS::Neutron::VPNService
    properties: {router: {get_resource: router}, subnet: {get_resource: subnet}}
  ike: {type: OS::Neutron::IKEPolicy}
  ipsec: {type: OS::Neutron::IPsecPolicy}
  pair:
    type: OS::Neutron::PortPair
    properties: {ingress: {get_resource: inward}, egress: {get_resource: inward}}
  group: &group {type: OS::Neutron::PortPairGroup, properties: {port_pairs: []}}
  group2: *group
  classifier:
    type: OS::Neutron::FlowClassifier
    properties: {source_ip_prefix: 10.201.0.0/24}
  tap: {type: OS::Neutron::TaaS::TapService, properties: {port: {get_resource: port}}}

cases:
  OS::Neutron::Trunk:
    uses: [net, port, port2, port3]
    sample:
      port: $port
      sub_ports: [{port: $port2, segmentation_type: vlan, segmentation_id: 5}]
    then:
      - admin_state_up: false
        sub_ports: [{port: $port3, segmentation_type: vlan, segmentation_id: 5}]
  OS::Neutron::QoSPolicy:
    admin: true
    sample: {description: slow}
    then: [{description: null, shared: true}]
  OS::Neutron::QoSBandwidthLimitRule:
    admin: true
    uses: [policy]
    sample: {policy: $policy, max_kbps: 1000}
    then: [{direction: ingress}]
  OS::Neutron::QoSDscpMarkingRule:
    admin: true
    uses: [policy]
    sample: {policy: $policy, dscp_mark: 16}
    then: [{dscp_mark: 0}]
  OS::Neutron::QoSMinimumBandwidthRule:
    admin: true
    uses: [policy]
    sample: {policy: $policy, min_kbps: 100}
    then: [{min_kbps: 200}]
  OS::Neutron::QoSMinimumPacketRateRule:
    admin: true
    uses: [policy]
    sample: {policy: $policy, min_kpps: 10, direction: any}
    then: [{direction: null}]
  OS::Neutron::RBACPolicy:
    uses: [net]
    sample:
      object_type: network
      object_id: $net
      action: access_as_shared
      target_tenant: 0123456789abcdef0123456789abcdef
    then: [{target_tenant: $project}]
  OS::Neutron::AddressScope:
    admin: true
    sample: {name: inner, shared: true}
    then: [{name: null, shared: false}]
  OS::Neutron::Segment:
    admin: true
    uses: [net]
    sample: {network: $net, network_type: vlan, physical_network: physnet2, segmentation_id: 3901}
    then: [{name: rack}]
  OS::Neutron::ExtraRouteSet:
    uses: [net, subnet, router, uplink]
    sample: {router: $router, routes: [{destination: 10.9.0.0/24, nexthop: 10.0.0.8}]}
    then: [{routes: [{destination: 10.8.0.0/24, nexthop: 10.0.0.8}]}]
  OS::Neutron::FloatingIPPortForward:
    uses: [net, subnet, router, uplink, inner, ip]
    sample:
      floating_ip: $ip
      protocol: tcp
      external_port: 2222
      internal_port: $inner
      internal_ip_address: 10.0.0.5
      internal_port_number: 22
    then: [{internal_port_number: null}]
  OS::Neutron::MeteringLabel:
    admin: true
    sample: {description: outbound}
  OS::Neutron::MeteringRule:
    admin: true
    uses: [label]
    sample: {metering_label_id: $label, remote_ip_prefix: 10.0.0.0/24}
    then: [{remote_ip_prefix: 10.0.0.0/16}]
  OS::Neutron::Quota:
    admin: true
    sample: {project: $project, port: 7}
    then: [{router: 3, port: null}]
  OS::Neutron::VPNService:
    uses: [net, subnet, router, uplink]
    sample: {router: $router, subnet: $subnet}
    exempt:
      ready: a real agent leaves it pending until it has a tunnel
  OS::Neutron::IKEPolicy:
    sample: {auth_algorithm: sha512, lifetime: {value: 600}}
    then: [{auth_algorithm: null, lifetime: null}]
  OS::Neutron::IPsecPolicy:
    sample: {}
    then: [{encapsulation_mode: transport}]
  OS::Neutron::IPsecSiteConnection:
    uses: [net, subnet, router, uplink, vpn, ike, ipsec]
    sample:
      vpnservice_id: $vpn
      ikepolicy_id: $ike
      ipsecpolicy_id: $ipsec
      peer_address: 198.51.100.7
      peer_id: peer
      peer_cidrs: [10.71.0.0/24]
      psk: first-key-1
      dpd: {actions: restart}
    then: [{psk: second-key-2, dpd: null}]
  OS::Neutron::FlowClassifier:
    sample: {protocol: tcp, source_ip_prefix: 10.200.0.0/24}
    then: [{destination_port_range_min: 80}]
  OS::Neutron::PortPair:
    uses: [net, inward, outward]
    sample: {ingress: $inward, egress: $outward}
    then: [{name: firewall}]
  OS::Neutron::PortPairGroup:
    uses: [net, inward, pair]
    sample: {port_pairs: [$pair]}
    then: [{port_pairs: []}]
  OS::Neutron::PortChain:
    uses: [group, group2, classifier]
    sample: {port_pair_groups: [$group, $group2], flow_classifiers: [$classifier]}
    then: [{port_pair_groups: [$group]}, {port_pair_groups: [$group2, $group]}]
  OS::Neutron::TaaS::TapService:
    uses: [net, port]
    sample: {port: $port}
    then: [{name: probe}]
  OS::Neutron::TaaS::TapFlow:
    uses: [net, port, port2, tap]
    sample: {port: $port2, tap_service: $tap, vlan_filter: "9,18-27"}
    then: [{description: web}]
