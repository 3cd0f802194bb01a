"""Zaqar's resource types."""
