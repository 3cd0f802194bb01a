"""Types that need no cloud."""
