"""Turns the engine's views into lines of text.

Start with `text`: whatever a user wrote must pass through `text.clean` before it is printed. `live`
and `tree` draw a run's progress on a terminal, and each other module draws one kind of view.
"""
