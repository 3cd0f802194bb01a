# See ../contracts.py.
fakes: [neutron]
live: [neutron, barbican]
cases:
  OS::Heat::Stack:
    sample:
      context: {region_name: RegionOne}
      parameters: {name: one}
      template: |
        heat_template_version: wallaby
        parameters: {name: {type: string}}
        resources: {net: {type: OS::Neutron::Net, properties: {name: {get_param: name}}}}
    then: [{parameters: {name: two}, timeout: 5}]
