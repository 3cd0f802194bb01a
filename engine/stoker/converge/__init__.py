"""The core, which brings the world to a goal. Each package imports only those after it.

control   decides who runs which request
applier   carries decisions out
planner   lists decisions, and changes nothing
walk      is what a plan and its apply share
resource  works on one row through its plugin
runtime   is machinery that knows no template

`plan.py` is public data, below them all. `docs/architecture.md` gives the order in which to read.
"""
