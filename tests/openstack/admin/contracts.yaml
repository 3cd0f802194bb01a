# See ../contracts.py.
fakes: [keystone, neutron_extensions, cinder_admin, nova_admin, octavia_admin]
live: [cinder, cinder-backup, octavia, nova]
prerequisites:
  type: {type: OS::Cinder::VolumeType, properties: {name: {get_param: OS::stack_id}}}
  type2:
    type: OS::Cinder::VolumeType
    properties: {name: {list_join: [-, [{get_param: OS::stack_id}, "2"]]}}
  qos: {type: OS::Cinder::QoSSpecs, properties: {specs: {read_iops_sec: 1}}}
  flavors:
    type: OS::Octavia::FlavorProfile
    properties: {provider_name: amphora, flavor_data: "{}"}
  zones:
    type: OS::Octavia::AvailabilityZoneProfile
    properties: {provider_name: amphora, availability_zone_data: "{}"}

cases:
  OS::Cinder::VolumeType:
    admin: true
    sample: {name: $project, description: a, metadata: {a: 1, b: "1"}, is_public: false}
    then: [{name: $project-2, description: null, metadata: {b: "2"}, projects: [$project]}]
  OS::Cinder::EncryptedVolumeType:
    admin: true
    uses: [type]
    sample: {volume_type: $type, provider: luks, key_size: 256}
    then: [{key_size: null, cipher: aes-xts-plain64}]
  OS::Cinder::QoSSpecs:
    admin: true
    sample: {name: $project, specs: {consumer: both, read_iops_sec: 1, write_iops_sec: "1"}}
    then: [{specs: {read_iops_sec: "2"}}]
  OS::Cinder::QoSAssociation:
    admin: true
    uses: [type, type2, qos]
    sample: {qos_specs: $qos, volume_types: [$type]}
    then: [{volume_types: [$type2]}]
  OS::Octavia::FlavorProfile:
    admin: true
    sample: {name: a, provider_name: amphora, flavor_data: "{}"}
    then: [{name: null, flavor_data: '{"loadbalancer_topology": "SINGLE"}'}]
  OS::Octavia::Flavor:
    admin: true
    uses: [flavors]
    sample: {name: $project, flavor_profile: $flavors, description: a}
    then: [{name: null, description: null, enabled: false}]
  OS::Octavia::AvailabilityZoneProfile:
    admin: true
    sample: {provider_name: amphora, availability_zone_data: "{}"}
    then: [{name: b, availability_zone_data: '{"compute_zone": "nova"}'}]
  OS::Octavia::AvailabilityZone:
    admin: true
    uses: [zones]
    sample: {name: $project west, availability_zone_profile: $zones}
    then: [{description: b, enabled: false}]
  OS::Cinder::Quota:
    admin: true
    sample: {project: $project, volumes: 7}
    then: [{gigabytes: 3, volumes: null}]
  OS::Nova::Quota:
    admin: true
    sample: {project: $project, instances: 7}
    then: [{cores: 3, instances: null}]
  OS::Octavia::Quota:
    admin: true
    sample: {project: $project, loadbalancer: 7}
    then: [{pool: 3, loadbalancer: null}]
