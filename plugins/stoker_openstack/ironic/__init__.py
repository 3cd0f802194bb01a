"""The type of Ironic, the bare metal service."""
