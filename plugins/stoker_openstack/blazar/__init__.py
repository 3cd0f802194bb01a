"""The types of Blazar, the reservation service."""
