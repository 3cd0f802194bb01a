# See ../contracts.py.
fakes: [keystone, neutron]
prerequisites:
  unique: {type: OS::Heat::TestResource}
  user: &user {type: OS::Keystone::User}
  user2: *user
  group: &group {type: OS::Keystone::Group}
  group2: *group
  region: {type: OS::Keystone::Region}
  service: &service {type: OS::Keystone::Service, properties: {type: widgets}}
  service2: *service

cases:
  OS::Keystone::Domain:
    admin: true
    uses: [unique]
    sample: {}
    then: [{name: $unique, description: b, enabled: false}]
  OS::Keystone::Project:
    admin: true
    uses: [unique]
    sample: {name: $unique, domain: Default, tags: [b, a]}
    then: [{name: $unique-2, description: b, enabled: false, tags: null, parent: demo}]
  OS::Keystone::Role:
    admin: true
    uses: [unique]
    sample: {}
    then: [{name: $unique, domain: Default}]
  OS::Keystone::Group:
    admin: true
    uses: [unique]
    sample: {roles: [{role: member, project: demo}]}
    then: [{name: $unique, description: b, roles: [{role: reader, domain: Default}]}]
  OS::Keystone::User:
    admin: true
    uses: [unique, group]
    sample: {email: a@example.com, default_project: demo, groups: [$group]}
    then:
      - name: $unique
        description: b
        enabled: false
        email: null
        password: a-new-password
        default_project: null
        groups: null
        roles: [{role: reader, project: demo}]
  OS::Keystone::UserRoleAssignment:
    admin: true
    uses: [user, user2]
    sample: {user: $user, roles: [{role: member, project: demo}]}
    then: [{user: $user2, roles: [{role: reader, domain: default}]}]
  OS::Keystone::GroupRoleAssignment:
    admin: true
    uses: [group, group2]
    sample: {group: $group, roles: [{role: member, project: demo}]}
    then: [{group: $group2, roles: [{role: reader, project: demo}]}]
  OS::Keystone::Region:
    admin: true
    uses: [unique, region]
    sample: {parent_region: $region}
    then: [{id: $unique west, description: b, enabled: false, parent_region: null}]
  OS::Keystone::Service:
    admin: true
    sample: {type: widgets, description: a}
    then: [{type: gadgets, name: b, enabled: false, description: null}]
  OS::Keystone::Endpoint:
    admin: true
    uses: [service, service2]
    sample: {service: $service, interface: public, url: "https://a.test", region: RegionOne}
    then:
      - {service: $service2, interface: admin, url: "https://b.test", name: b, enabled: false, region: null}
