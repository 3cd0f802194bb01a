"""Turns properties as they were written into properties as handlers see them.

Start with `pipeline`. It translates old spellings, coerces and checks values, and looks names up.
"""
