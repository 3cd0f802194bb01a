# See ../contracts.py.
fakes: [designate]
live: [designate]
prerequisites:
  zone: {type: OS::Designate::Zone, properties: {name: records.test., email: a@example.test}}

cases:
  OS::Designate::Zone:
    sample: {name: z$project.test., email: a@example.test, ttl: 300}
    then: [{email: b@example.test, ttl: null, description: b}]
  OS::Designate::RecordSet:
    uses: [zone]
    sample: {zone: $zone, name: www, type: A, records: [192.0.2.2, 192.0.2.1], ttl: 60}
    then: [{records: [192.0.2.3], ttl: null, description: b}]
