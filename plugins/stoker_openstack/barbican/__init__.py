"""The types of Barbican, the key manager."""
