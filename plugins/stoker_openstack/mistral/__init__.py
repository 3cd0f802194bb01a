"""Mistral's resource types."""
