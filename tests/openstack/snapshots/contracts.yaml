# See ../contracts.py.
fakes: [keystone, one_external_network, glance, cinder, nova]
live: [nova, cinder-backup]
prerequisites:
  server:
    type: OS::Nova::Server
    properties: {image: tiny, flavor: m1.tiny, networks: [{allocate_network: none}]}
  volume: {type: OS::Cinder::Volume, properties: {size: 1}}
cases:
  Stoker::Cinder::Backup:
    uses: [volume]
    sample: {volume: $volume}
  Stoker::Nova::Image:
    uses: [server]
    sample: {server: $server}
