# See ../contracts.py.
fakes: [ironic]
live: [ironic]
in_admins_project: true
cases:
  OS::Ironic::Port:
    admin: true
    sample: {node: metal, address: "52:54:00:AA:00:01", pxe_enabled: false, extra: {a: 1, b: 1}}
    then: [{address: "52:54:00:aa:00:02", pxe_enabled: null, physical_network: b, extra: {b: 2}}]
