"""Machinery that knows no template. Start with `context`, which is what one run shares.

`status` records statuses, events and failures. `stopping` has waits and deadlines, and `retry` is
the one back-off loop. `scheduler` runs jobs as they become ready, and `fairness` shares the event
loop. `session` has the engine's configuration and a run's clients. `secrets` masks text, and
`tracing` makes spans.
"""
