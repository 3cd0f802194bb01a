"""Glance's resource type, in `image`."""
