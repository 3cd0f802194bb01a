"""Finds, loads and checks plugins, and describes their types. Start with `catalog`.

This is the engine's side of a plugin. What an author imports is in `stoker.plugin`.
"""
