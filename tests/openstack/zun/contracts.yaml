# See ../contracts.py.
fakes: [zun, neutron]
live: [zun]
prerequisites:
  network: {type: OS::Neutron::Net}
  subnet: {type: OS::Neutron::Subnet, properties: {network: {get_resource: network}, cidr: 10.0.0.0/24}}

cases:
  OS::Zun::Container:
    uses: [network, subnet]
    sample:
      image: nginx
      command: sh -c "sleep 9"
      memory: 128
      tty: false
      environment: {A: 1}
      restart_policy: on-failure:3
      networks: [{network: $network}]
    then: [{name: second, cpu: 0.5, memory: null}]
