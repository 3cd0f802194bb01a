"""Keystone's types. Start with `base`."""
