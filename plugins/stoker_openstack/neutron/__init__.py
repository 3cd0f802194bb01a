"""Neutron's resource types.

Start with `base`, and then `network`. `edges` has the keys of implicit dependencies.
"""
