# See ../contracts.py.
fakes: [trove, neutron]
live: [trove]
prerequisites:
  network: {type: OS::Neutron::Net}
  subnet: {type: OS::Neutron::Subnet, properties: {network: {get_resource: network}, cidr: 10.0.0.0/24}}
  router: {type: OS::Neutron::Router, properties: {external_gateway_info: {network: public}}}
  interface:
    type: OS::Neutron::RouterInterface
    properties: {router: {get_resource: router}, subnet: {get_resource: subnet}}

cases:
  OS::Trove::Instance:
    uses: [network, subnet, router, interface]
    sample:
      name: a
      datastore_type: mysql
      datastore_version: "8.0"
      flavor: m1.small
      size: 1
      networks: [{network: $network}]
      databases: [{name: old}, {name: shop}]
    then:
      - size: 2
        databases: [{name: shop}, {name: new}]
        users: [{name: ann, password: open_4_sesame, databases: [shop]}]
  AWS::RDS::DBInstance:
    uses: [network, subnet, router, interface]
    sample:
      AllocatedStorage: "1"
      DBInstanceClass: db.m1.small
      DBName: shop
      Engine: MySQL
      MasterUsername: ann
      MasterUserPassword: open_4_sesame
    then: [{MasterUserPassword: another_4_one}]
  OS::Trove::Cluster:
    fake_only: the datastore of the real Trove has no clusters
    uses: [network, subnet]
    sample:
      name: a
      datastore_type: mysql
      datastore_version: "8.0"
      instances: [{flavor: m1.small, volume_size: 1, networks: [{network: $network}]}]
    then: [{name: b}]
