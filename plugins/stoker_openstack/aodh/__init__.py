"""Aodh's resource types. Start with `base`."""
