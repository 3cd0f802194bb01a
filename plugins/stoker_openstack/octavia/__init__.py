"""Octavia's types. Start with `base`."""
