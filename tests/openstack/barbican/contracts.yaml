# See ../contracts.py.
fakes: [barbican, neutron, octavia]
live: [barbican, octavia]
prerequisites:
  a: &secret {type: OS::Barbican::Secret, properties: {payload: some text}}
  b: *secret

cases:
  OS::Barbican::Secret:
    sample: {name: key, payload: "open 4 sesame\n", expiration: "2090-01-01T00:00:00+02:00"}
    then: [{payload: another 4 one}]
  OS::Barbican::Order:
    sample: {type: asymmetric, algorithm: rsa, bit_length: 1024}
    then: [{name: b}]
  OS::Barbican::GenericContainer:
    uses: [a, b]
    sample: {name: keys, secrets: [{name: b, ref: $b}, {name: a, ref: $a}]}
    then: [{secrets: null}]
  OS::Barbican::CertificateContainer:
    uses: [a, b]
    sample: {certificate_ref: $a}
    then: [{private_key_ref: $b}]
  OS::Barbican::RSAContainer:
    uses: [a, b]
    sample: {public_key_ref: $a, private_key_ref: $b}
    then: [{name: b}]
