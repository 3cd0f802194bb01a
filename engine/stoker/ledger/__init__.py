"""What stoker knows to exist, and where that is kept."""
