# See ../contracts.py.
fakes: [keystone, one_external_network, glance, cinder, nova]
prerequisites:
  server:
    type: OS::Nova::Server
    properties: {name: web, image: tiny, flavor: m1.tiny, networks: [{allocate_network: none}]}
  data: {type: OS::Cinder::Volume, properties: {name: data, size: 1}}
  logs: {type: OS::Cinder::Volume, properties: {name: logs, size: 1}}
cases:
  OS::Cinder::Volume:
    sample: {size: 1, volume_type: __DEFAULT__, metadata: {role: data}}
    then: [{size: 2, name: data, read_only: true, metadata: {copies: 2}}]
  OS::Cinder::VolumeAttachment:
    uses: [server, data, logs]
    sample: {instance_uuid: web, volume_id: data}
    then: [{volume_id: logs}]
    exempt:
      own_object: Nova has no place for a token; it is known by what it joins
