# See ../contracts.py.
fakes: [one_external_network]
live: [neutron]
prerequisites:
  vpc: {type: AWS::EC2::VPC}
  subnet:
    type: AWS::EC2::Subnet
    properties: {VpcId: {get_resource: vpc}, CidrBlock: 10.0.0.0/24}
  net: {type: OS::Neutron::Net}
  bare_subnet:
    type: AWS::EC2::Subnet
    properties: {VpcId: {get_resource: net}, CidrBlock: 10.0.0.0/24}
  table: {type: AWS::EC2::RouteTable, properties: {VpcId: {get_resource: vpc}}}
  group: {type: OS::Neutron::SecurityGroup}

cases:
  AWS::EC2::VPC:
    sample: {CidrBlock: 10.0.0.0/16}
  AWS::EC2::Subnet:
    uses: [vpc]
    sample: {VpcId: $vpc, CidrBlock: 10.0.0.0/24, AvailabilityZone: nova}
    then: [{CidrBlock: 10.0.0.0/23}]
  AWS::EC2::InternetGateway:
    sample: {}
  AWS::EC2::VPCGatewayAttachment:
    uses: [vpc, table]
    sample: {VpcId: $vpc}
  AWS::EC2::RouteTable:
    uses: [vpc]
    sample: {VpcId: $vpc}
  AWS::EC2::SubnetRouteTableAssociation:
    # A VPC's router would take the subnet back by a new port, which the kit takes for a leak.
    uses: [vpc, net, bare_subnet, table]
    sample: {RouteTableId: $table, SubnetId: $bare_subnet}
  AWS::EC2::NetworkInterface:
    uses: [vpc, subnet, group]
    sample: {SubnetId: $subnet, GroupSet: [$group]}
    then: [{GroupSet: null, PrivateIpAddress: 10.0.0.9}]
