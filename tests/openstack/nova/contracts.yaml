# See ../contracts.py.
fakes: [keystone, one_external_network, glance, cinder, nova]
prerequisites:
  unique: {type: OS::Heat::TestResource}
  net: {type: OS::Neutron::Net}
  subnet:
    type: OS::Neutron::Subnet
    properties: {network: {get_resource: net}, cidr: 10.0.0.0/24, name: subnet}
  router: {type: OS::Neutron::Router, properties: {external_gateway_info: {network: public}}}
  uplink:
    type: OS::Neutron::RouterInterface
    properties: {router: {get_resource: router}, subnet: {get_resource: subnet}}
  server:
    type: OS::Nova::Server
    properties: {name: web, image: tiny, flavor: m1.tiny, networks: [{network: {get_resource: net}}]}
  ip: &ip {type: OS::Neutron::FloatingIP, properties: {floating_network: public}}
  ip2: *ip
cases:
  OS::Nova::Server:
    uses: [net, subnet]
    sample: {image: tiny, flavor: m1.tiny, networks: [{subnet: subnet}]}
    then: [{flavor: m1.small, metadata: {role: web}}]
  OS::Nova::KeyPair:
    uses: [unique]
    sample:
      name: contract-$unique
      public_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB
    then:
      - public_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC
  OS::Nova::ServerGroup:
    sample: {name: apart}
    then: [{name: other, rules: {max_server_per_host: 2}}]
  OS::Nova::Flavor:
    admin: true
    uses: [unique]
    sample: {name: contract-$unique, ram: 64, vcpus: 1, is_public: false, extra_specs: {"hw:a": 1}}
    then: [{extra_specs: {"hw:b": x}, tenants: [demo], flavorid: $unique, swap: 16}]
  OS::Nova::HostAggregate:
    admin: true
    uses: [unique]
    sample: {name: contract-$unique, availability_zone: east, metadata: {ssd: true, row: a}}
    then: # the one real host never joins a zone, which would disturb the other tests
      - {name: contract-$unique-2, availability_zone: west, metadata: {row: b}}
      - {availability_zone: null}
      - {hosts: [standalone]}
      - {hosts: null}
      - {hosts: [standalone]}
  OS::Nova::FloatingIP:
    sample: {}
    then: [{pool: public}]
  OS::Nova::FloatingIPAssociation:
    uses: [net, subnet, router, uplink, server, ip, ip2]
    sample: {server_id: web, floating_ip: $ip}
    then: [{floating_ip: $ip2}]
    exempt:
      own_object: Neutron has no place for a token; it is known by what it joins
