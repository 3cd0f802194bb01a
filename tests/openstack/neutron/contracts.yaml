# See ../contracts.py.
fakes: [neutron]
prerequisites:
  net: {type: OS::Neutron::Net, properties: {name: net}}
  subnet:
    type: OS::Neutron::Subnet
    properties: {name: subnet, network: net, cidr: 10.0.0.0/24}
  subnet2:
    type: OS::Neutron::Subnet
    properties: {name: subnet2, network: net, cidr: 10.0.1.0/24}
  bare_router: {type: OS::Neutron::Router, properties: {name: router}}
  router:
    type: OS::Neutron::Router
    properties: {name: router, external_gateway_info: {network: public}}
  uplink: {type: OS::Neutron::RouterInterface, properties: {router: router, subnet: subnet}}
  port: {type: OS::Neutron::Port, properties: {name: port, network: net}}
  port2: {type: OS::Neutron::Port, properties: {name: port2, network: net}}
  ip: {type: OS::Neutron::FloatingIP, properties: {floating_network: public}}
  ip2: {type: OS::Neutron::FloatingIP, properties: {floating_network: public}}
  group: {type: OS::Neutron::SecurityGroup, properties: {name: group}}

cases:
  OS::Neutron::Net:
    sample: {tags: [a]}
    then:
      - {name: renamed, tags: [b, c], port_security_enabled: false, value_specs: {mtu: 1400}}
      - {tenant_id: $project}
  OS::Neutron::ProviderNet:
    admin: true
    sample: {network_type: vxlan, segmentation_id: 7710000, shared: false}
    then: [{admin_state_up: false, router_external: true}]
  OS::Neutron::Subnet:
    uses: [net]
    sample: {network: net, cidr: 10.0.0.0/24}
    then: [{gateway_ip: 10.0.0.9, dns_nameservers: [10.0.0.3, 10.0.0.2], cidr: 10.0.1.0/24}]
  OS::Neutron::SubnetPool:
    sample: {prefixes: [10.8.0.0/24]}
    then: [{prefixes: [10.8.0.0/24, 10.8.1.0/24], default_prefixlen: 26, tags: [a]}]
  OS::Neutron::Port:
    uses: [net, subnet, group]
    sample: {network: net, fixed_ips: [{subnet: subnet}]}
    then:
      - fixed_ips: [{ip_address: 10.0.0.5}]
        security_groups: [group]
        allowed_address_pairs: [{ip_address: 10.0.0.128/25}]
        mac_address: "fa:16:3e:00:00:05"
  OS::Neutron::Router:
    sample: {admin_state_up: false}
    then: [{external_gateway_info: {network: public}, tenant_id: $project}]
  OS::Neutron::RouterInterface:
    uses: [net, subnet, subnet2, bare_router]
    sample: {router: router, subnet: subnet}
    then: [{subnet: subnet2}]
    exempt: &tokenless
      own_object: Neutron has no place for a token; it is known by what it joins
  OS::Neutron::RouterGateway:
    uses: [bare_router]
    sample: {router_id: router, network: public}
    exempt: *tokenless
  OS::Neutron::ExtraRoute:
    uses: [net, subnet, bare_router, uplink]
    sample: {router_id: router, destination: 10.9.0.0/24, nexthop: 10.0.0.8}
    then: [{nexthop: 10.0.0.9}]
    exempt: *tokenless
  OS::Neutron::FloatingIP:
    uses: [net, subnet, router, uplink, port]
    sample: {floating_network: public}
    then: [{port_id: port, floating_subnet: public-subnet}]
  OS::Neutron::FloatingIPAssociation:
    uses: [net, subnet, router, uplink, port, port2, ip, ip2]
    sample: {floatingip_id: $ip, port_id: port}
    then: [{port_id: port2, floatingip_id: $ip2}]
    exempt: *tokenless
  OS::Neutron::SecurityGroup:
    sample: {description: web, rules: [{protocol: icmp}, {remote_mode: remote_group_id}]}
    then: [{description: null, rules: [{protocol: icmp, description: ping}, {direction: egress}]}]
  OS::Neutron::SecurityGroupRule:
    uses: [group]
    sample: {security_group: group, remote_group: group, port_range_min: 22, port_range_max: 22}
    then: [{description: ssh}]
