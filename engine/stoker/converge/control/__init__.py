"""Decides who runs which request. Start with `owner`, and then read `operation`.

`dispatcher` posts this engine's requests and claims their stacks. `requests` has a class for each
verb, and `signals` delivers a signal to a resource.
"""
