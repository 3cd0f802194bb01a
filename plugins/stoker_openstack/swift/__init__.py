"""Swift's resource types, and the way to guests that leads through it."""
