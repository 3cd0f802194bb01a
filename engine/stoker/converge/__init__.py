"""Brings the world to a goal: decide, plan, schedule, act and clean up."""
