"""The types of Magnum, which runs clusters for containers."""
