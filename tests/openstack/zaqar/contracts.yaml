# See ../contracts.py.
fakes: [zaqar, mistral]
live: [zaqar, mistral]
prerequisites:
  queue: {type: OS::Zaqar::Queue}
  flow: &flow
    type: OS::Mistral::Workflow
    properties: {type: direct, input: {word: a}, tasks: [{name: rest, action: std.noop}]}
  other_flow: *flow
cases:
  OS::Zaqar::Queue:
    sample: {name: orders, metadata: {a/b: 1, _default_message_ttl: 120}}
    then: [{metadata: {c: [x]}}, {name: null}]
  OS::Zaqar::SignedQueueURL:
    sample: {queue: orders}
    then: [{queue: bills, paths: [claims], methods: [POST], ttl: 4000000000}, {ttl: null}]
  OS::Zaqar::Subscription:
    uses: [queue]
    sample: {queue_name: $queue, subscriber: "mailto:a@example.test", options: {subject: a}}
    then: [{subscriber: "mailto:b@example.test", ttl: 7200, options: null}]
  OS::Zaqar::MistralTrigger:
    uses: [queue, flow, other_flow]
    sample: {queue_name: $queue, workflow_id: $flow}
    then: [{workflow_id: $other_flow, input: {word: b}, params: {env: {c: d}}}, {ttl: 7200}]
