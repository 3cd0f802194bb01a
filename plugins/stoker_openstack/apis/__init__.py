"""One module for each service: its client, its collections, and its look-up property types.

The resource types of any service may import these. Start with `neutron`, which is typical.
"""
