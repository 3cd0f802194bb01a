"""Cinder's types. Start with `volume`."""
