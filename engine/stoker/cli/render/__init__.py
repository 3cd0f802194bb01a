"""From the engine's views to lines of text. Whatever a user wrote passes through `text.clean`."""
