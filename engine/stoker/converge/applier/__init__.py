"""Carries decisions out. Start with `applier`, and then read `cleanup`.

`nested` converges a nested stack, and `detach` makes a retained one a root stack. `breakpoints`
pauses at an environment's hooks, and `rescale` is the narrow run that follows a signal.
"""
