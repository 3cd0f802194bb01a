# See ../contracts.py.
fakes: [keystone, one_external_network, glance, cinder, nova]
prerequisites:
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
  bare_server:
    type: OS::Nova::Server
    properties: {name: web, image: tiny, flavor: m1.tiny, networks: [{allocate_network: none}]}
  data: {type: OS::Cinder::Volume, properties: {name: data, size: 1}}
  ip: &ip {type: OS::Neutron::FloatingIP, properties: {floating_network: public}}
  ip2: *ip
cases:
  AWS::EC2::Instance:
    sample: {ImageId: tiny, InstanceType: m1.tiny}
    then: [{Tags: [{Key: role, Value: web}]}]
  AWS::EC2::SecurityGroup:
    sample:
      GroupDescription: web
      SecurityGroupIngress: [{IpProtocol: icmp, FromPort: "-1", ToPort: "-1", CidrIp: 0.0.0.0/0}]
    then:
      - SecurityGroupIngress: [{IpProtocol: tcp, FromPort: "80", ToPort: "80"}]
        SecurityGroupEgress: [{IpProtocol: "-1", CidrIp: 10.0.0.0/8}]
  AWS::EC2::EIP:
    uses: [net, subnet, router, uplink, server]
    sample: {}
    then: [{InstanceId: web}]
  AWS::EC2::EIPAssociation:
    uses: [net, subnet, router, uplink, server, ip, ip2]
    sample: {InstanceId: web, AllocationId: $ip}
    then: [{AllocationId: $ip2}]
    exempt: &tokenless
      own_object: there is no place for a token; it is known by what it joins
  AWS::EC2::Volume:
    sample: {AvailabilityZone: nova, Size: 1, Tags: [{Key: role, Value: data}]}
  AWS::EC2::VolumeAttachment:
    uses: [bare_server, data]
    sample: {InstanceId: web, VolumeId: data, Device: /dev/vdb}
    exempt: *tokenless
