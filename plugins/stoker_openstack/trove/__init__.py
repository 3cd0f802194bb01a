"""The types of Trove, the database service."""
