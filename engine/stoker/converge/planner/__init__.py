"""Lists decisions, and changes nothing. Start with `build`, which makes a whole `Plan`.

`planner` turns each decision into a step, and `diff` finds changed values and likely renames.
`size_check`, `environments` and `mistakes` refuse bad goals. `cache` says what a run may reuse from
its own plan.
"""
