# See ../contracts.py.
fakes: [manila, neutron]
live: [manila]
prerequisites:
  network: {type: OS::Neutron::Net}
  subnet: {type: OS::Neutron::Subnet, properties: {network: {get_resource: network}, cidr: 10.0.0.0/24}}
  ldap: {type: OS::Manila::SecurityService, properties: {type: ldap}}
  kerberos: {type: OS::Manila::SecurityService, properties: {type: kerberos}}

cases:
  OS::Manila::Share:
    sample:
      share_protocol: NFS
      size: 1
      description: a
      metadata: {a: 1, b: "1"}
      access_rules: [{access_type: ip, access_to: 10.0.0.1}, {access_type: ip, access_to: 10.0.0.2}]
    then:
      - size: 2
        name: b
        description: null
        metadata: {b: "2", c: "1"}
        access_rules: [{access_type: ip, access_to: 10.0.0.1/32, access_level: ro}]
  OS::Manila::ShareType:
    admin: true
    sample: {name: $project, driver_handles_share_servers: false, extra_specs: {a: 1, b: "1"}}
    then: [{name: $project-2, is_public: false, snapshot_support: false, extra_specs: {b: "2"}}]
  OS::Manila::ShareNetwork:
    uses: [network, subnet, ldap, kerberos]
    sample: {neutron_subnet: $subnet, security_services: [$ldap]}
    then: [{name: b, neutron_subnet: null, security_services: [$kerberos]}]
  OS::Manila::SecurityService:
    sample: {type: ldap, server: 10.0.0.5, user: ann, password: open 4 sesame}
    then: [{name: b, server: null, password: another 4 one}]
