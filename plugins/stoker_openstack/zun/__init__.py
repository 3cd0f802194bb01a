"""The type of Zun, the container service."""
