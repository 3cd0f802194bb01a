"""The types of Manila, the shared file system service."""
