"""Finds, loads and checks plugins, and describes their types. Start with `catalog`.

`discovery` reads each plugin's hooks, `registry` indexes the names and imports their targets, and
`inspection` checks a type's class. `manual` and `json_schema` describe the types.

This is the engine's side of a plugin. What an author imports is in `stoker.plugin`.
"""
