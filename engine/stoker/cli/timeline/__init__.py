"""Where a run's time went: the model, and its two drawings."""
