"""Turns the properties that a template gives into the properties that handlers see.

Start with `pipeline`, which runs the steps in order and makes the look-ups. `translation` applies
the rules for old spellings, `checking` coerces and checks values, and `diagnostics` collects the
errors and warnings.
"""
