"""Where a run's time went, as data and as a web page."""
