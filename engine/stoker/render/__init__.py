"""Turns plans and other views into text, for the command and for hosts."""
