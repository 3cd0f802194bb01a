# See ../contracts.py.
fakes: [blazar]
live: [blazar]
alone: true
prerequisites:
  host: {type: OS::Blazar::Host, properties: {name: standalone}}

cases:
  OS::Blazar::Host:
    admin: true
    sample: {name: standalone, extra_capability: {a: 1, b: "1"}}
    then: [{extra_capability: {b: "2"}}]
  OS::Blazar::Lease:
    admin: true
    uses: [host]
    sample:
      name: a
      start_date: 2090-01-01 00:00
      end_date: 2090-01-02 00:00
      before_end_date: 2090-01-01 12:00
      reservations: [{resource_type: "physical:host", min: 1, max: 1}]
    then:
      - name: b
        end_date: 2090-01-03 00:00
        reservations: [{resource_type: "physical:host", min: 1, max: 2}]
