"""The types of Designate, the DNS service."""
