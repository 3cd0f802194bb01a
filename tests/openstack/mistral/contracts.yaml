# See ../contracts.py.
fakes: [mistral]
live: [mistral, zaqar]
prerequisites:
  flow:
    type: OS::Mistral::Workflow
    properties: {type: direct, input: {word: a}, tasks: [{name: rest, action: std.noop}]}
cases:
  OS::Mistral::Workflow:
    uses: [flow]
    sample: {name: nightly, type: direct, tasks: [{name: a, action: std.noop}], description: Größe}
    then:  # few, since the real Mistral takes a second to check each definition
      - tasks:
          - {name: a, workflow: $flow, on_success: [b]}
          - {name: b, action: std.noop, join: 1, policies: {wait_before: 1}}
  OS::Mistral::CronTrigger:
    uses: [flow]
    sample: {name: nightly, pattern: 0 3 1 1 *, workflow: {name: $flow}}
    then: [{workflow: {name: $flow, input: {word: b}}, first_time: "2999-01-01 03:00", count: 2}]
  OS::Mistral::ExternalResource:
    uses: [flow]
    sample:
      actions: {CREATE: {workflow: $flow}, UPDATE: {workflow: $flow}, DELETE: {workflow: $flow}}
    then: [{input: {word: b}, description: Rack 1}]
