"""Three sound plugins, one for each kind of client, into which the tests put bugs.

Each module has a type `Thing`, with a `name` and a `size`, and `setup`, which gives a new service's
options for a `Kit`, and its `fail`.
"""
